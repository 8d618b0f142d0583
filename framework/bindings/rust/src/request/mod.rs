//! Nonblocking operations.
//!
//! A request that is leaked never runs its destructor, so no buffer's safety rests on one. Either a
//! scope, which cannot be leaked, waits for all that borrow through it, or the request owns its
//! buffers, which are then leaked with it.

mod owned;
mod pending;
mod scope;

use mortise_runtime::Awaited;
pub use owned::Owned;
pub(crate) use pending::Kind;
use pending::Pending;
pub use scope::{Receive, Scope};

use crate::library::Library;
use crate::{Result, Status};

/// An operation that a [`Scope`] has started. It may be dropped: the scope then waits for it.
pub struct Request<'s> {
    library: &'s Library,
    pending: &'s Pending,
    slot: usize,
}

impl Request<'_> {
    /// Waits for its end.
    #[inline]
    pub fn wait(self) -> Result<Status> {
        self.library.call(function!(Wait), |runtime| self.pending.wait(runtime, self.slot))
    }

    /// Makes progress once, and says whether [`Request::wait`] would return at once.
    pub fn test(&self) -> bool {
        self.library.call(function!(Test), |runtime| {
            let has_ended = || self.pending.has_ended(runtime, self.slot);
            has_ended() || (runtime.poll() && has_ended())
        })
    }

    /// Tries to withdraw a send or a receive. Its [`Status`] says whether that came in time.
    pub fn cancel(&self) -> Result<()> {
        self.library.with(|runtime| runtime.cancel(self.pending.request(self.slot)))
    }
}

impl<'s> AsRef<Request<'s>> for Request<'s> {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Waits until one of `requests` has ended, and takes it out. The last one takes its place.
///
/// ```
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let mut inboxes = vec![[0; 2]; world.size()];
/// let own = [world.rank(); 2];
/// world.scope(|scope| {
///     let mut receives = Vec::new();
///     for (rank, inbox) in inboxes.iter_mut().enumerate() {
///         receives.push(scope.receive(inbox, rank, 0)?);
///         scope.send(&own, rank, 0)?;
///     }
///     while let Some(receive) = mortise_mpi::wait_any(&mut receives) {
///         let (items, status) = receive.wait()?;
///         assert_eq!(Some(items[0]), status.source);
///     }
///     Ok(())
/// })
/// # }).unwrap();
/// ```
pub fn wait_any<'s, R: AsRef<Request<'s>>>(requests: &mut Vec<R>) -> Option<R> {
    let all: Vec<_> = requests.iter().map(R::as_ref).collect();
    let mut ended = None;
    all.first()?.library.call(function!(Waitany), |runtime| {
        let awaited =
            || Awaited::Any(all.iter().map(|each| each.pending.request(each.slot)).collect());
        runtime.wait_on(awaited, || {
            ended = all.iter().position(|each| each.pending.has_ended(runtime, each.slot));
            ended.is_some()
        });
    });
    Some(requests.swap_remove(ended?))
}
