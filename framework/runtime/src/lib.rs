//! The meaning of MPI: communicators, requests and progress. Components supply the ways of doing
//! it, and this crate names none of them. The bindings convert arguments and call it.
//!
//! A [`Runtime`] is a value, and all its objects are `Rc`-based. Threads share them by holding
//! the [`Lane`] around every use; calls that wait let go of it in between. [`local`] runs many
//! ranks on one thread.
//!
//! Ranks, tags and their wildcards are `i32`s with the values of the standard ABI.

pub mod account;
pub mod activity;
mod addons;
mod agreement;
mod annotations;
pub mod attr;
mod boot;
mod card;
pub mod coll;
mod comm;
pub mod conventions;
mod courtesy;
mod data;
mod delivery;
pub mod dynamic;
mod engine;
pub mod errhandler;
pub mod events;
pub mod file;
mod group;
mod host;
mod info;
mod lane;
mod latest;
pub mod local;
mod node;
mod op;
mod ordered_map;
mod outsiders;
mod p2p;
mod partitioned;
mod process;
mod random;
mod report;
mod request;
mod runtime;
mod select;
mod session;
mod show;
mod sole;
mod sys;
mod task;
pub mod topology;
mod transports;
mod wait;
pub mod window;

pub use annotations::{Annotated, Annotations, ObjectKind};
pub use comm::{Comm, Resource};
pub use data::{Data, StagedSection, Type};
pub use group::{Group, Similarity};
pub use info::Info;
pub use lane::{Lane, LaneGuard};
pub use mortise_abi::pml::Receipt as Status;
pub use mortise_abi::{Buffer, Class, Context, Peer};
pub use mortise_plugin::{Error, Result};
pub use op::{Op, UserFunction};
pub use p2p::{Attachment, Message, Mode, SendBuffer};
pub use report::{abort_with, exit_with};
pub use request::{Failure, Finished, Request, State};
pub use runtime::Runtime;
pub use session::Session;
pub use sole::own_file;

/// Receives from every rank.
pub const ANY_SOURCE: i32 = mortise_abi::pml::Envelope::ANY_SOURCE;
/// Receives with every tag.
pub const ANY_TAG: i32 = mortise_abi::pml::Envelope::ANY_TAG;
/// A rank with which communication does nothing.
pub const PROC_NULL: i32 = -3;
/// The root of an intercommunicator's collective, at the root itself.
pub const ROOT: i32 = -4;
/// The largest tag.
pub const TAG_UB: i32 = i32::MAX;
