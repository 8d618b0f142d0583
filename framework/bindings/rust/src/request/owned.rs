//! Nonblocking operations that own their memory.
//!
//! Invariant: the buffers stay in their box, and only the operations reach them, until all of those
//! have ended. `wait` hands them back after that, and `drop` leaves them with the library until
//! then.

use std::ptr::NonNull;

use super::pending::{Kind, Pending};
use super::{Request, Scope};
use crate::library::Library;
use crate::{Comm, Datatype, Result, Source, Status};

/// Operations under way, with the buffers that they use. It needs no scope, so it can be stored
/// and returned.
///
/// Dropping it never waits. Its receives are withdrawn, all else runs to its end, and the buffers
/// are freed after that.
///
/// ```
/// # use mortise_mpi::prelude::*;
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let (world, alone) = (mpi.world(), mpi.alone());
/// let sending = alone.send_owned(vec![1, 2, 3], 0, 0)?;
/// let summing = world.start(([1, 2], [0, 0]), |scope, (own, sums)| scope.allreduce(own, sums, op::Sum))?;
/// assert_eq!(alone.receive_vec::<i32>(0, 0)?.0, sending.wait()?.0);
/// let ((_, sums), _) = summing.wait()?;
/// assert_eq!(sums, [world.size(), 2 * world.size()]);
/// # Ok(()) }).unwrap();
/// ```
#[must_use = "dropping it withdraws its receives"]
pub struct Owned<'m, B: Send + 'static> {
    library: &'m Library,
    pending: Pending,
    /// The request whose status counts.
    main: usize,
    /// `None` once they are handed back.
    buffers: Option<AliasedBox<B>>,
}

/// Unlike a `Box`, it can be moved while MPI holds pointers to its contents.
struct AliasedBox<B>(NonNull<B>);

impl<B> AliasedBox<B> {
    fn into_inner(self) -> B {
        let this = std::mem::ManuallyDrop::new(self);
        // SAFETY: it came from a box, and this is its last use.
        *unsafe { Box::from_raw(this.0.as_ptr()) }
    }
}

impl<B> Drop for AliasedBox<B> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and this is its last use.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<'m> Comm<'m> {
    /// Takes `buffers`, and has `begin` start any operations on them. The status of the request
    /// that it returns is the one that [`Owned::wait`] gives.
    pub fn start<B: Send + 'static>(
        &self,
        buffers: B,
        begin: impl for<'s> FnOnce(Scope<'s, 'static>, &'s mut B) -> Result<Request<'s>>,
    ) -> Result<Owned<'m, B>> {
        let buffers = AliasedBox(NonNull::from(Box::leak(Box::new(buffers))));
        let (pending, mut lent) = (Pending::default(), buffers.0);
        // SAFETY: `begin` works for any lifetime, so only the operations keep the borrow. Nothing
        // else reaches the buffers until those have ended.
        let main =
            self.start_in(&pending, |scope| Ok(begin(scope, unsafe { lent.as_mut() })?.slot))?;
        Ok(Owned { library: self.library(), pending, main, buffers: Some(buffers) })
    }

    /// Starts to send `items`.
    pub fn send_owned<T: Datatype>(
        &self,
        items: Vec<T>,
        dest: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Owned<'m, Vec<T>>> {
        self.start(items, |scope, items| scope.send(items, dest, tag))
    }

    /// Starts to receive into the items of `into`, whose length stays as it is.
    pub fn receive_owned<T: Datatype>(
        &self,
        into: Vec<T>,
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Owned<'m, Vec<T>>> {
        self.start(into, |scope, into| scope.receive(into, source, tag).map(Request::from))
    }
}

impl<B: Send + 'static> Owned<'_, B> {
    /// Waits for all its operations, and hands the buffers back.
    pub fn wait(mut self) -> Result<(B, Status)> {
        let (status, others) = self.library.call(function!(Waitall), |runtime| {
            (self.pending.wait(runtime, self.main), self.pending.wait_all(runtime))
        });
        let buffers = self.buffers.take().expect("only this and `drop` take them").into_inner();
        let status = status?;
        others.map(|()| (buffers, status))
    }

    /// Makes progress once, and says whether [`Owned::wait`] would return at once.
    pub fn test(&self) -> bool {
        self.library.call(function!(Testall), |runtime| {
            let have_ended = || self.pending.have_all_ended(runtime);
            have_ended() || (runtime.poll() && have_ended())
        })
    }

    /// Tries to withdraw its sends and receives. The [`Status`] says whether that came in time.
    pub fn cancel(&self) {
        self.library.with(|runtime| self.pending.cancel(runtime, |_| true));
    }
}

impl<B: Send + 'static> Drop for Owned<'_, B> {
    fn drop(&mut self) {
        let Some(buffers) = self.buffers.take() else { return };
        self.library.with(|runtime| {
            self.pending.cancel(runtime, |kind| kind == Kind::Receive);
            self.library.linger(self.pending.requests(), Box::new(buffers));
        });
    }
}
