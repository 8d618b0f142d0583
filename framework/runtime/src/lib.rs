//! The meaning of MPI: communicators, requests and progress. Components supply the ways of doing
//! it, and this crate names none of them. The bindings convert arguments and call it.
//!
//! Each layer uses only those before it: `process`, `progress`, `objects`, `operations` and
//! `lifecycle`. `reports` reads them all.
//!
//! A [`Runtime`] is a value, and all its objects are `Rc`-based. Threads share them by holding
//! the [`RuntimeLock`] around every use; calls that wait let go of it in between. [`local`] runs many
//! ranks on one thread.
//!
//! Ranks, tags and their wildcards are `i32`s with the values of the standard ABI.

mod lifecycle;
mod objects;
mod operations;
mod process;
mod progress;
mod reports;

pub use mortise_abi::pml::Receipt as Status;
pub use mortise_abi::{Buffer, Class, Context, Peer};
pub use mortise_plugin::{Error, Result};

pub use crate::lifecycle::runtime::Runtime;
pub use crate::lifecycle::watching::WatchedCall;
pub use crate::lifecycle::{conventions, dynamic, local};
pub use crate::objects::send_buffer::{Attachment, SendBuffer};
pub use crate::objects::{
    Annotated, Annotations, Comm, Data, Group, Info, ObjectKind, Op, Session, Similarity, Type,
    UserFunction, attr, errhandler, topology,
};
pub use crate::operations::completion::{Outcome, Search};
pub use crate::operations::constructors::hardware::Resource;
pub use crate::operations::p2p::{Message, Mode};
pub use crate::operations::{coll, file, window};
pub use crate::process::caller::calling_plugin;
pub use crate::process::launcher::{abort_with, exit_with};
pub use crate::process::single_instance::own_file;
pub use crate::process::{activity, events};
pub use crate::progress::lock::{LockGuard, RuntimeLock};
pub use crate::progress::profiler::Linkage;
pub use crate::progress::request::{Failure, Finished, Request, State};
pub use crate::progress::section::StagedSection;
pub use crate::progress::slow_waits::Awaited;
pub use crate::progress::word_hash::WordMap;
pub use crate::reports::account;
pub use crate::reports::preview::Preview;
// The start hands the layers below this report, which they call without knowing it.
use crate::reports::stuck::describe_waits;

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
