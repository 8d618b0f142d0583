//! MPI's objects: communicators, groups, topologies, datatypes, operations, info and error handlers.

pub mod attr;
pub(crate) mod comm;
pub(crate) mod data;
pub(crate) mod datatype;
pub mod errhandler;
pub(crate) mod group;
pub(crate) mod info;
pub(crate) mod op;
pub(crate) mod ordered_map;
pub(crate) mod send_buffer;
pub(crate) mod session;
pub mod topology;

pub use self::attr::{Annotated, Annotations, ObjectKind};
pub use self::comm::Comm;
pub use self::data::Data;
pub use self::datatype::Type;
pub use self::group::{Group, Similarity};
pub use self::info::Info;
pub use self::op::{Op, UserFunction};
pub use self::session::Session;
