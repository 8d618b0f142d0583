//! The requests that still use a scope's memory. Its methods are called under the lock.

use std::cell::RefCell;

use mortise_runtime::{self as rt, Runtime, State};
use slab::Slab;

use crate::{Result, Status};

/// Whether an operation's status names a sender.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Receive,
    Other,
}

/// A slot is used again once its request has been waited for, so a long scope does not grow.
#[derive(Default)]
pub struct Pending(RefCell<Slab<(rt::Request, Kind)>>);

impl Pending {
    #[inline]
    pub fn add(&self, request: rt::Request, kind: Kind) -> usize {
        self.0.borrow_mut().insert((request, kind))
    }

    pub fn request(&self, slot: usize) -> rt::Request {
        self.0.borrow()[slot].0
    }

    pub fn requests(&self) -> Vec<rt::Request> {
        self.0.borrow().iter().map(|(_, (request, _))| *request).collect()
    }

    pub fn has_ended(&self, runtime: &Runtime, slot: usize) -> bool {
        !is_active(runtime, self.request(slot))
    }

    pub fn have_all_ended(&self, runtime: &Runtime) -> bool {
        !self.0.borrow().iter().any(|(_, (request, _))| is_active(runtime, *request))
    }

    #[inline]
    pub fn wait(&self, runtime: &Runtime, slot: usize) -> Result<Status> {
        let (request, kind) = self.0.borrow_mut().remove(slot);
        let status = Status::new(runtime.wait(request)?.result()?);
        Ok(Status { source: status.source.filter(|_| kind == Kind::Receive), ..status })
    }

    /// Waits for all, even after one has failed, and gives the first error.
    pub fn wait_all(&self, runtime: &Runtime) -> Result<()> {
        let mut outcome = Ok(());
        for (_, (request, _)) in self.0.take() {
            outcome = outcome.and(runtime.wait(request).and_then(rt::Finished::result).map(drop));
        }
        outcome
    }

    /// Tries to cancel those whose kind is `wanted`.
    pub fn cancel(&self, runtime: &Runtime, wanted: impl Fn(Kind) -> bool) {
        for (_, (request, _)) in self.0.borrow().iter().filter(|(_, (_, kind))| wanted(*kind)) {
            let _a_collective_runs_on = runtime.cancel(*request);
        }
    }
}

fn is_active(runtime: &Runtime, request: rt::Request) -> bool {
    matches!(runtime.state(request), Ok(State::Active))
}
