//! The thread that carries out nonblocking transfers, in the order of their calls.
//!
//! A rank has one, for as long as a file that has used it is open.
//!
//! Invariant: a job's memory, layouts and descriptor outlive its [`Pending`], and dropping that waits
//! until the thread has finished the job.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::rc::{Rc, Weak};
use std::sync::mpsc::{Receiver, Sender, SyncSender, TryRecvError, channel, sync_channel};
use std::task::Poll;
use std::thread::{self, JoinHandle};

use mortise_sdk::io::{Direction, Live, Transfer};
use mortise_sdk::task::{TaskRef, Turns};
use mortise_sdk::{Class, Host, Result};
use rustix::event::{EventfdFlags, eventfd};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::PosixParams;
use crate::mapped::Staging;
use crate::mover::Mover;

pub struct Job {
    transfer: Transfer,
    fd: RawFd,
    params: PosixParams,
    is_mappable: bool,
}

// SAFETY: it has its own copy of the transfer, and any thread may use a buffer.
unsafe impl Send for Job {}

impl Job {
    /// # Safety
    /// `fd` and all that `transfer` points to outlive the job's [`Pending`].
    pub unsafe fn new(
        transfer: &Transfer,
        fd: RawFd,
        params: PosixParams,
        is_mappable: bool,
    ) -> Self {
        Self { transfer: transfer.clone(), fd, params, is_mappable }
    }

    /// Returns the bytes that it moved.
    fn run(self, staging: &Rc<Staging>) -> Result<usize> {
        // SAFETY: the invariant. The memory of a read is writable.
        unsafe {
            let mut mover = Mover::new(self.fd, self.params, self.is_mappable.then_some(staging));
            Live::new(&self.transfer).in_batches(|runs, memory| match self.transfer.direction {
                Direction::Read => mover.read(runs, memory),
                Direction::Write => mover.write(runs, memory).map(|()| memory.len()),
            })?;
        }
        Ok(self.transfer.moved.get())
    }
}

/// A job, and where its outcome goes.
type Order = (Job, SyncSender<Result<usize>>);

pub struct Worker {
    /// Dropped before `_thread`, which ends the thread's loop.
    orders: Sender<Order>,
    _thread: JoinOnDrop,
    /// Only the oldest job's task polls, so a long queue costs nothing.
    turns: Turns,
    pending: Cell<usize>,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let _its_jobs_report_a_panic = self.0.take().map(JoinHandle::join);
    }
}

impl Worker {
    /// The rank's worker, which is started if there is none.
    pub fn shared(host: &Host, keeps_binding: bool) -> io::Result<Rc<Self>> {
        let current = host.common::<RefCell<Weak<Self>>>();
        if let Some(worker) = current.borrow().upgrade() {
            return Ok(worker);
        }
        let (orders, inbox) = channel();
        let doorbell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        host.wake_on(doorbell.as_raw_fd());
        let builder = thread::Builder::new().name("mpi-files".into());
        let thread =
            without_signals(|| builder.spawn(move || serve(&inbox, &doorbell, keeps_binding)))?;
        let (_thread, turns, pending) = (JoinOnDrop(Some(thread)), Turns::default(), Cell::new(0));
        let worker = Rc::new(Self { orders, _thread, turns, pending });
        current.replace(Rc::downgrade(&worker));
        Ok(worker)
    }

    pub fn is_busy(&self) -> bool {
        self.pending.get() > 0
    }

    pub fn submit(self: Rc<Self>, job: Job) -> Pending {
        let (reply, outcome) = sync_channel(1);
        let _then_the_outcome_is_missing = self.orders.send((job, reply));
        self.pending.update(|jobs| jobs + 1);
        Pending { worker: self, outcome: Some(outcome) }
    }
}

fn serve(inbox: &Receiver<Order>, doorbell: &OwnedFd, keeps_binding: bool) {
    if !keeps_binding {
        let mut all = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
        let _then_it_shares_the_ranks_cores = sched_setaffinity(None, &all);
    }
    let staging = Rc::default();
    for (job, reply) in inbox {
        let _its_pending_waits_for_it = reply.send(job.run(&staging));
        let _the_count_cannot_overflow = rustix::io::write(doorbell, &1u64.to_ne_bytes());
    }
}

/// A thread that `spawn` starts gets only the signals of its own faults. The others are the program's.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        spawned
    }
}

/// A job that has been handed to the thread.
pub struct Pending {
    worker: Rc<Worker>,
    /// `None` once it has arrived.
    outcome: Option<Receiver<Result<usize>>>,
}

impl Pending {
    /// Waits for the job, and gives the bytes that it moved.
    pub async fn end(mut self, task: &TaskRef) -> Result<usize> {
        let _turn = self.worker.turns.take(task).await;
        let outcome = poll_fn(|_| match self.outcome.as_ref().map(Receiver::try_recv) {
            Some(Ok(outcome)) => Poll::Ready(outcome),
            Some(Err(TryRecvError::Empty)) => {
                task.poll_again(false);
                Poll::Pending
            }
            _ => Poll::Ready(Err(Class::INTERN.error("the thread of fbtl/posix has panicked"))),
        });
        let outcome = outcome.await;
        self.outcome = None;
        outcome
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let _nobody_asks = self.outcome.take().map(|outcome| outcome.recv());
        self.worker.pending.update(|jobs| jobs - 1);
    }
}
