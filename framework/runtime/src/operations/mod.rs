//! What a program does with the objects: messages, collectives, new communicators, windows and files.

pub(crate) mod agreement;
pub mod coll;
pub(crate) mod completion;
pub(crate) mod constructors;
pub(crate) mod exchange;
pub mod file;
pub(crate) mod p2p;
pub(crate) mod partitioned;
pub(crate) mod revocation;
pub mod window;
