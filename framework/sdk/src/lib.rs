//! What the author of a Mortise component imports.
//!
//! A component is one [`component!`] declaration and a type that implements its framework's
//! trait: [`btl::Btl`], [`pml::Pml`], [`pmi::Pmi`] or [`coll::Collectives`]. It keeps no mutable
//! statics and never waits; all that it needs from outside comes from its [`Host`].
//!
//! `mortise new FRAMEWORK NAME` makes a whole component to start from, and `mortise check` holds
//! one to its framework's contract. [`coll`] shows the shortest.

pub mod coll;
pub mod io;
mod peer_map;
mod runs;

/// It is cut in bytes, whatever datatype scatters them.
///
/// ```
/// let mut bytes = *b"one two";
/// let buffer = mortise_sdk::Buffer::contiguous(bytes.as_mut_ptr(), bytes.len());
/// // SAFETY: both parts lie in `bytes`, apart from each other.
/// unsafe { buffer.slice(4, 3).copy_to(&buffer.slice(0, 3)) };
/// assert_eq!(&bytes, b"two two");
/// ```
///
#[doc(inline)]
pub use mortise_abi::Buffer;
/// `open` gets it, and may keep a clone.
///
/// ```
/// use mortise_sdk::{Counter, Error, Host, Result};
///
/// fn open(host: &Host, (): ()) -> Result<Counter> {
///     if host.local_peers().len() < 2 {
///         return Err(Error::declined("no other rank runs on this node"));
///     }
///     Ok(host.counter("frames_sent", "Frames that were sent."))
/// }
/// ```
///
#[doc(inline)]
pub use mortise_abi::Host;
/// The smallest transport reaches only its own process.
///
/// ```
/// use std::collections::VecDeque;
///
/// use mortise_sdk::btl::{Abilities, Btl, Client, Delivery, Limits, Payload};
/// use mortise_sdk::{Peer, Result};
///
/// #[derive(Default)]
/// struct Echo {
///     waiting: VecDeque<(Peer, Client, Vec<u8>)>,
/// }
///
/// impl Btl for Echo {
///     fn limits(&mut self) -> Limits {
///         Limits { abilities: Abilities::SELF, max_frame: 4096, fragment: 2048, eager: 2048 }
///     }
///     fn card(&mut self) -> Vec<u8> {
///         Vec::new()
///     }
///     fn reach(&mut self, _: Peer) -> Result<()> {
///         Ok(())
///     }
///     fn send(&mut self, to: Peer, client: Client, head: &[u8], rest: &Payload) -> Result<bool> {
///         self.waiting.push_back((to, client, rest.after(head)));
///         Ok(true)
///     }
///     fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
///         let Some((peer, client, frame)) = self.waiting.pop_front() else { return Ok(false) };
///         to.frame(peer, client, &frame).map(|()| true)
///     }
///     fn may_sleep(&mut self) -> Result<bool> {
///         Ok(self.waiting.is_empty())
///     }
/// }
/// ```
///
#[doc(inline)]
pub use mortise_abi::btl;
pub use mortise_abi::io::{fbtl, fcoll, fs, sharedfp};
/// Where the target is mapped, a put or a get is a copy. `mortise-rma` has all the rest.
///
/// ```
/// use mortise_sdk::osc::{Access, Action};
///
/// /// # Safety
/// /// The access is alive, and the window of its target starts at `base`.
/// unsafe fn copy(access: &Access, base: *mut u8) -> bool {
///     let target = access.remote.rebased(base);
///     match access.action {
///         Action::Put => unsafe { access.origin.copy_to(&target) },
///         Action::Get => unsafe { target.copy_to(&access.result) },
///         _ => return false,
///     }
///     true
/// }
/// ```
///
#[doc(inline)]
pub use mortise_abi::osc;
pub use mortise_abi::{
    Arithmetic, Class, Context, Distance, Doorbell, Kernel, LayoutRef, MemoryKind, Number, Peer,
    Reduction, RequestId, Route, Run, Segment, SegmentId, addon, op, pmi, pml, task, topo,
};
/// A user writes a variant's name in snake case.
///
/// ```
/// #[derive(mortise_sdk::Choice)]
/// enum Copying {
///     Pipelined,
///     SingleCopy,
/// }
/// ```
///
#[doc(inline)]
pub use mortise_macros::SdkChoice as Choice;
/// A field's doc comment is its help. An `agreed` one must be equal on all ranks.
///
/// ```
/// use mortise_sdk::{ByteSize, Params};
///
/// #[derive(Params)]
/// struct RingParams {
///     /// Largest message that is copied through the ring.
///     #[param(default = "8KiB", range = "64B..=1MiB", agreed)]
///     eager_limit: ByteSize,
///     /// How long to wait for a peer.
///     #[param(default = "5s")]
///     patience: std::time::Duration,
/// }
/// ```
///
#[doc(inline)]
pub use mortise_macros::SdkParams as Params;
#[doc(hidden)]
pub use mortise_plugin as plugin;
pub use mortise_plugin::{ByteSize, Counter, Error, List, Result, Text};
pub use peer_map::PeerMap;
pub use runs::Runs;
pub use tracing;

/// Declares a component: its help, framework, name, default priority and `open` function.
///
/// `open` takes the host and a struct that derives [`Params`], or `()`. It returns the component,
/// or [declines](Error::declined). The same declaration serves a crate that is linked into a
/// program and one that is built as a `cdylib`.
///
/// ```
/// use mortise_sdk::coll::{Algorithm, Collectives};
/// use mortise_sdk::{Host, Params, component};
///
/// component! {
///     /// What `mortise info` says of it.
///     coll, "mine", priority = 40, open = |_: &Host, mine: Mine| Ok(mine)
/// }
///
/// #[derive(Params)]
/// struct Mine {
///     /// The user sets this as `coll_mine_fanout`.
///     #[param(default = 2, agreed)]
///     fanout: usize,
/// }
/// # impl Collectives for Mine {
/// #     type State = ();
/// #     const ALGORITHMS: &[Algorithm<Self>] = &[];
/// # }
/// ```
#[macro_export]
macro_rules! component {
    ($(#[doc = $help:literal])+ $framework:ident, $($rest:tt)*) => {
        $crate::plugin::component!($(#[doc = $help])+ $crate::$framework::Framework, $($rest)*);
    };
}
