//! Collective algorithms. One `async fn` serves the blocking, nonblocking and persistent forms.
//!
//! ```
//! use mortise_sdk::coll::{Algorithm, Bcast, Coll, Collectives};
//! use mortise_sdk::{Host, Result, algorithm, component};
//!
//! component! {
//!     /// Broadcasts around a ring.
//!     coll, "relay", priority = 5, open = |_: &Host, ()| Ok(Relay)
//! }
//!
//! struct Relay;
//!
//! impl Collectives for Relay {
//!     type State = ();
//!     const ALGORITHMS: &[Algorithm<Self>] = &[algorithm!(BCAST, "relay", relay)];
//! }
//!
//! async fn relay<'a>(cx: Coll<'a>, Bcast { data, root }: Bcast<'a>) -> Result<()> {
//!     let (previous, next) = (cx.behind(1), cx.ahead(1));
//!     if cx.rank() != root {
//!         cx.receive(data, previous).await?;
//!     }
//!     if next != root {
//!         cx.send(data, next).await?;
//!     }
//!     Ok(())
//! }
//! ```

mod buf;
mod component;
mod context;
mod step;
mod view;
mod wrap;

pub use buf::{Blocks, BlocksMut, Buf, BufMut, Read, Write};
pub use component::{Algorithm, Attached, Collectives, Framework, layer};
#[doc(hidden)]
pub use component::{Given, Launch, forcing_params};
pub use context::{Coll, Waker};
/// The interface beneath [`Collectives`], for a wrapper that needs more than [`wrap()`].
pub use mortise_abi::coll::{
    AlgorithmInfo, Coll as RawColl, CollWrapper, Module, ModuleRef, ModuleWrapper,
};
pub use mortise_abi::coll::{
    Call, CallShape, Choice, CollRef, Form, Knobs, Level, Needs, Neighbor, Operation, Root,
    Signature, TeamRef, TeamShape, Tuning,
};
pub use mortise_abi::task::{Turn, Turns};
pub use step::Step;
pub use view::{
    Allgather, Allreduce, Alltoall, AnyCall, Barrier, Bcast, Exscan, Gather, Inter, Neighborhood,
    Op, Reduce, ReduceScatter, Scatter, Sides, View,
};
pub use wrap::{Around, Inner, wrap};
