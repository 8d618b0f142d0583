//! Nonblocking operations on borrowed memory.
//!
//! Invariant: memory is borrowed for `'s`, which cannot shrink, and every request on it joins the
//! scope's `Pending`. The program has the memory back only once those have ended: an error waits
//! for them, and a panic ends the job.

use std::marker::PhantomData;
use std::ptr::NonNull;

use mortise_runtime::activity::Function;
use mortise_runtime::{self as rt, Data, Mode};

use super::Request;
use super::pending::{Kind, Pending};
use crate::block::Memory;
use crate::message::{dest_number, source_number};
use crate::{Block, BlockMut, Comm, Datatype, Result, Source, Status};

/// Starts nonblocking operations on memory that is borrowed until the scope ends. It has the
/// methods of [`Collectives`](crate::Collectives) too.
///
/// ```
/// # use mortise_mpi::prelude::*;
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let (edge, mut halo) = ([1.0; 8], [0.0; 8]);
/// let mut residual = [0.25];
/// let next = (world.rank() + 1) % world.size();
/// world.scope(|scope| {
///     scope.receive(&mut halo, Source::Any, 0)?;
///     scope.send(&edge, next, 0)?;
///     scope.allreduce_in_place(&mut residual, op::Max)?;
///     // Work on the interior goes here.
///     Ok(())
/// })?;
/// assert_eq!(halo, edge);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy)]
pub struct Scope<'s, 'env: 's> {
    pub(crate) comm: &'s Comm<'s>,
    pending: &'s Pending,
    /// Both are invariant, as those of `std::thread::Scope`: `'s` must not shrink.
    lifetimes: PhantomData<(&'s mut &'s (), &'env mut &'env ())>,
}

impl Comm<'_> {
    /// Runs `work`, and then waits for all that it has started with the [`Scope`].
    ///
    /// If `work` fails, its sends and receives are first withdrawn where they still can be. If it
    /// panics while an operation is under way, the job ends.
    #[inline]
    pub fn scope<'env, R>(
        &self,
        work: impl for<'s> FnOnce(Scope<'s, 'env>) -> Result<R>,
    ) -> Result<R> {
        let pending = Pending::default();
        let value = self.start_in(&pending, work)?;
        self.library().call(function!(Waitall), |runtime| pending.wait_all(runtime)).map(|()| value)
    }

    /// Runs `work`. Only if that succeeds are operations left in `pending`.
    #[inline]
    pub(super) fn start_in<'env, R>(
        &self,
        pending: &Pending,
        work: impl for<'s> FnOnce(Scope<'s, 'env>) -> Result<R>,
    ) -> Result<R> {
        let library = self.library();
        let is_busy = || !library.with(|runtime| pending.have_all_ended(runtime));
        let scope = Scope { comm: self, pending, lifetimes: PhantomData };
        library.shielded(is_busy, || work(scope)).inspect_err(|_| {
            library.call(function!(Waitall), |runtime| {
                pending.cancel(runtime, |_| true);
                let _the_first_error_is_the_cause = pending.wait_all(runtime);
            });
        })
    }
}

impl<'s> Scope<'s, '_> {
    /// The same scope, starting its operations on another communicator.
    pub fn on(self, comm: &'s Comm<'_>) -> Self {
        Self { comm, ..self }
    }

    /// Starts a send.
    #[inline]
    pub fn send<T: Datatype>(
        self,
        items: &'s [T],
        dest: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Request<'s>> {
        self.send_block(items.into(), dest, tag)
    }

    /// Starts a send that ends only once a receive has matched it.
    pub fn send_synchronous<T: Datatype>(
        self,
        items: &'s [T],
        dest: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Request<'s>> {
        self.send_in(Mode::Synchronous, items.into(), dest_number(dest), tag)
    }

    /// Starts to send a [`Selection`](crate::Selection) of items.
    #[inline]
    pub fn send_block(
        self,
        block: Block<'s>,
        dest: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Request<'s>> {
        self.send_in(Mode::Standard, block, dest_number(dest), tag)
    }

    #[inline(always)]
    fn send_in(self, mode: Mode, block: Block<'s>, dest: i32, tag: i32) -> Result<Request<'s>> {
        let function = if mode == Mode::Standard { function!(Isend) } else { function!(Issend) };
        // SAFETY: it is borrowed for the scope, and only read.
        unsafe {
            self.start(function, block.0, Kind::Other, |comm, data| {
                comm.isend(data, dest, tag, mode)
            })
        }
    }

    /// Starts a receive.
    #[inline]
    pub fn receive<T: Datatype>(
        self,
        into: &'s mut [T],
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Receive<'s, T>> {
        let buffer = NonNull::from(into);
        let memory = Memory::new(buffer.cast::<T>().as_ptr(), buffer.len());
        // SAFETY: it is borrowed exclusively for the scope.
        let request = unsafe { self.receive_into(memory, source_number(source), tag) }?;
        Ok(Receive { request, buffer, borrow: PhantomData })
    }

    /// Starts a receive into a [`Selection`](crate::Selection) of items.
    pub fn receive_block(
        self,
        into: BlockMut<'s>,
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Request<'s>> {
        // SAFETY: it is borrowed exclusively for the scope.
        unsafe { self.receive_into(into.0, source_number(source), tag) }
    }

    /// # Safety
    /// `into` is borrowed exclusively for `'s`.
    #[inline(always)]
    unsafe fn receive_into(self, into: Memory, source: i32, tag: i32) -> Result<Request<'s>> {
        // SAFETY: the same contract.
        unsafe {
            self.start(function!(Irecv), into, Kind::Receive, |comm, data| {
                comm.ireceive(data, source, tag)
            })
        }
    }

    /// # Safety
    /// `memory` is borrowed for `'s`, and exclusively if the operation writes to it.
    #[inline(always)]
    pub(crate) unsafe fn start(
        self,
        function: &'static Function,
        memory: Memory,
        kind: Kind,
        begin: impl FnOnce(&rt::Comm, Data<'_>) -> Result<rt::Request>,
    ) -> Result<Request<'s>> {
        self.comm.raw.call(function, |comm| {
            let typed = memory.typed(self.comm.library());
            // SAFETY: the scope waits for the request before the borrow ends.
            Ok(self.adopt(begin(comm, unsafe { typed.data() }?)?, kind))
        })
    }

    /// Makes the scope wait for `request`.
    #[inline(always)]
    pub(crate) fn adopt(self, request: rt::Request, kind: Kind) -> Request<'s> {
        let slot = self.pending.add(request, kind);
        Request { library: self.comm.library(), pending: self.pending, slot }
    }
}

/// A receive that a [`Scope`] has started. It hands its buffer back when it ends.
pub struct Receive<'s, T> {
    request: Request<'s>,
    /// No reference may cover it while MPI writes to it.
    buffer: NonNull<[T]>,
    borrow: PhantomData<&'s mut [T]>,
}

impl<'s, T: Datatype> Receive<'s, T> {
    /// Waits for the message, and gives the items that came.
    pub fn wait(self) -> Result<(&'s mut [T], Status)> {
        let Self { request, mut buffer, .. } = self;
        let size = request.library.with(|_| request.library.type_of::<T>().size());
        let status = request.wait()?;
        // SAFETY: this is the scope's exclusive borrow, and MPI is done with it.
        let buffer = unsafe { buffer.as_mut() };
        Ok((&mut buffer[..status.bytes.checked_div(size).unwrap_or(0)], status))
    }

    /// As [`Request::test`].
    pub fn test(&self) -> bool {
        self.request.test()
    }

    /// As [`Request::cancel`].
    pub fn cancel(&self) -> Result<()> {
        self.request.cancel()
    }
}

impl<'s, T> From<Receive<'s, T>> for Request<'s> {
    fn from(receive: Receive<'s, T>) -> Self {
        receive.request
    }
}

impl<'s, T> AsRef<Request<'s>> for Receive<'s, T> {
    fn as_ref(&self) -> &Request<'s> {
        &self.request
    }
}
