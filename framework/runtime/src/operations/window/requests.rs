//! The accesses that have requests. One task for each window ends them, so any number may be open.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use mortise_abi::osc::{Goal, Ticket};
use mortise_plugin::Result;

use super::Window;
use crate::PROC_NULL;
use crate::progress::request::{Kind, Request};

impl Window {
    /// Runs `issue`, which starts an access to `rank`, and returns a request that ends when the
    /// access no longer needs this rank's buffers.
    #[inline(always)]
    pub fn with_request(&self, rank: i32, issue: impl FnOnce() -> Result<()>) -> Result<Request> {
        if rank != PROC_NULL {
            self.0.epochs.require_passive()?;
        }
        issue()?;
        if rank == PROC_NULL || !self.0.mappings.is_empty() {
            fence(Acquire);
            return Ok(Request::DONE);
        }
        self.request_for_local_flush(rank)
    }

    #[inline(never)]
    fn request_for_local_flush(&self, rank: i32) -> Result<Request> {
        let ticket = self.0.module.begin(Goal::FlushLocal, rank as u32)?;
        if ticket == Ticket::REACHED {
            return Ok(Request::DONE);
        }
        let (comm, requests) = (&self.0.comm, &self.0.comm.engine().requests);
        let record = comm.add_request(Kind::Local)?;
        let is_watched = !self.0.requests.borrow().is_empty();
        self.0.requests.borrow_mut().entry(rank).or_default().push_back((ticket, record.id));
        if !is_watched {
            let window = self.clone();
            let watch =
                comm.when(move || window.end_requests().then_some(Ok(Request::EMPTY_STATUS)))?;
            requests.release(requests.find(watch)?);
        }
        Ok(record.handle())
    }

    /// Ends those that have reached their goal, each target's in order. Returns whether all have.
    fn end_requests(&self) -> bool {
        let mut open = self.0.requests.borrow_mut();
        open.retain(|_, queue| {
            while let Some(&(ticket, id)) = queue.front() {
                let reached = self.0.module.has_reached(ticket);
                if matches!(reached, Ok(false)) {
                    return true;
                }
                let engine = self.0.comm.engine();
                engine.complete(engine.requests.get(id), &Request::EMPTY_STATUS, reached.err());
                queue.pop_front();
            }
            false
        });
        open.is_empty()
    }
}
