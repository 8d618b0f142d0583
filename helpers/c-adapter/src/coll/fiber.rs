//! Straight-line code as a future: it runs on a stack of its own, and each wait switches back.
//!
//! Invariant: a worker's coroutine never returns. It runs one job after another, and between two
//! its frames own nothing. So a call costs no more than the switches.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};

use corosensei::{Coroutine, Yielder};
use mortise_sdk::{Error, Result};

use super::call::Job;
use super::stack::{Canary, Stack};
use crate::error::misuse;

/// The way back to the host.
pub(super) type Suspender = Yielder<*const (), Pause>;

/// Why a worker switches back.
pub(super) enum Pause {
    Waiting,
    Ended(Result<()>),
    /// The job cannot go on, and is not resumed.
    Abandoned(Error),
}

/// Idle workers that an open component keeps.
const POOLED: usize = 128;

pub(super) struct Pool {
    stack_size: usize,
    #[allow(clippy::vec_box, reason = "a call moves only the pointer")]
    idle: RefCell<Vec<Box<Worker>>>,
}

impl Pool {
    pub fn new(stack_size: usize) -> Self {
        Self { stack_size, idle: RefCell::default() }
    }

    #[inline(always)]
    fn take(&self) -> Result<Box<Worker>> {
        self.idle.borrow_mut().pop().map_or_else(|| Worker::new(self.stack_size), Ok)
    }

    #[inline(always)]
    fn give_back(&self, worker: Option<Box<Worker>>) {
        let mut idle = self.idle.borrow_mut();
        if let Some(worker) = worker.filter(|_| idle.len() < POOLED) {
            idle.push(worker);
        }
    }
}

struct Worker {
    /// It is resumed with the address of its [`Job`].
    coroutine: Coroutine<*const (), Pause, (), Stack>,
    canary: Option<Canary>,
}

impl Worker {
    #[cold]
    fn new(stack_size: usize) -> Result<Box<Self>> {
        let stack = Stack::new(stack_size)?;
        let canary = stack.canary();
        let coroutine = Coroutine::with_stack(stack, |suspender: &Suspender, mut job| {
            loop {
                // SAFETY: the fiber that resumes this has the job, and what that borrows.
                let result = unsafe { *job.cast::<Job<'_>>() }.run(suspender);
                job = suspender.suspend(Pause::Ended(result));
            }
        });
        Ok(Box::new(Self { coroutine, canary }))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: only an idle worker is dropped, and its frames own nothing.
        unsafe { self.coroutine.force_reset() };
    }
}

pub(super) struct Fiber<'a> {
    job: Job<'a>,
    /// `None` once the job has ended.
    worker: Option<Box<Worker>>,
}

impl<'a> Fiber<'a> {
    #[inline(always)]
    pub fn new(job: Job<'a>) -> Result<Self> {
        Ok(Self { worker: Some(job.attached.shared.workers.take()?), job })
    }
}

impl Future for Fiber<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { job, worker } = self.get_mut();
        let shared = &job.attached.shared;
        let Worker { coroutine, canary } = &mut **worker.as_mut().expect("it has not ended");
        let pause = coroutine.resume((&raw const *job).cast()).as_yield();
        // SAFETY: the coroutine has its stack.
        if canary.as_ref().is_some_and(|canary| !unsafe { canary.is_intact() }) {
            return Poll::Ready(Err(overflowed(&shared.instance.host.label)));
        }
        match pause.expect("a worker never returns") {
            Pause::Waiting => Poll::Pending,
            Pause::Ended(result) => {
                shared.workers.give_back(worker.take());
                Poll::Ready(result)
            }
            Pause::Abandoned(error) => Poll::Ready(Err(error)),
        }
    }
}

impl Drop for Fiber<'_> {
    /// An algorithm is abandoned only as the MPI job ends. C's frames cannot be unwound, and a
    /// receive may still point into them, so its stack stays mapped.
    #[inline(always)]
    fn drop(&mut self) {
        std::mem::forget(self.worker.take());
    }
}

#[cold]
fn overflowed(label: &str) -> Error {
    misuse(format!("{label} has overflowed its stack"))
        .help("take large arrays from `mortise_scratch`, or raise `stack_size` in the declaration")
}
