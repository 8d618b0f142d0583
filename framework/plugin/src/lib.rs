//! The plugin boundary, for any kind of plugin. It knows nothing of MPI.
//!
//! An *interface* is a trait marked [`#[interface]`](interface). A *framework* names the
//! interface that its components provide and the one that its host offers them
//! ([`framework!`]). A *component* is one [`component!`] declaration, which serves both when it is
//! linked in and when it is built as a shared library. `mortise-mca` loads and selects them.
//!
//! # Rules of the boundary
//!
//! - An interface grows only at its end, by methods with a default body that does not use `self`.
//!   A handle runs that body when the other side was built before the method existed.
//! - A struct or an enum that crosses never changes, except for a descriptor that starts with its
//!   size. A set that may grow is a number with named constants.
//! - A panic stops at the boundary. A method that returns [`Result`] reports it as an error; any
//!   other ends the process with a message.
//! - Calls come one at a time, but from any thread: keep no state in a `thread_local!`.
//! - An object whose methods take `&mut self` must not be called again from inside a call.

extern crate self as mortise_plugin;

mod component;
mod counter;
mod cross;
mod error;
mod export;
mod framework;
pub mod log;
mod object;
mod owned;
mod param;
mod param_type;

pub use component::{About, Accepts, AnyFramework, Component, ComponentRef};
pub use counter::Counter;
pub use cross::{Cross, Plain};
pub use error::{Error, Result};
pub use framework::{Framework, Interface, Version};
pub use mortise_macros::{Choice, Params, interface};
pub use object::Object;
pub use owned::{List, Text};
pub use param::{Alias, Enumerator, Kind, ParamSpec, Params, Value, Values};
pub use param_type::{ByteSize, ParamType, parse_bool};

/// What the macros and the loader use. Component authors need none of it.
#[doc(hidden)]
pub mod raw {
    pub use crate::component::{Declared, Wraps};
    pub use crate::cross::Opaque;
    pub use crate::export::{Entry, Header, linked_in, register};
    pub use crate::framework::{FrameworkInfo, InterfaceInfo, MethodInfo, fingerprint};
    pub use crate::object::{Head, Table, enter, enter_mut, guard};
    pub use abi_stable::StableAbi;
    pub use inventory;
}
