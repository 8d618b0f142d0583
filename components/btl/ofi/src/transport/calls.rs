//! What clients call.
//!
//! Invariant: a client's buffer goes to `tasks` with the completion until which the client vouches
//! for it, and only for an operation that the provider has. Registered memory has its region in
//! `regions` no longer than until `deregister`.

use std::time::Duration;

use mortise_sdk::btl::{
    Abilities, Atomic, Btl, Client, Completion, Event, Limits, Registration, Remote,
};
use mortise_sdk::{Buffer, Class, Error, Peer, Result};

use super::{Ofi, cannot_wait, target};
use crate::fabric::{self, Operation};
use crate::tasks::Task;

/// The longest sleep with work in flight: no descriptor announces a retransmission that is due,
/// or the end of `FI_EAGAIN`.
const BUSY_NAP: Duration = Duration::from_millis(1);
/// The longest sleep without, since a provider has timers of its own.
const IDLE_NAP: Duration = Duration::from_millis(100);

impl Btl for Ofi {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        self.contacts.card()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        self.parted.remove(&peer);
        self.contacts.reach(peer, &self.endpoint)
    }

    fn send(&mut self, peer: Peer, client: Client, header: &[u8], payload: &[u8]) -> Result<bool> {
        let room = self.reserve(peer, client, header.len() + payload.len())?;
        if room.is_null() {
            return Ok(false);
        }
        // SAFETY: the room was reserved for both.
        unsafe {
            room.copy_from_nonoverlapping(header.as_ptr(), header.len());
            room.add(header.len()).copy_from_nonoverlapping(payload.as_ptr(), payload.len());
        }
        self.commit(peer).map(|()| true)
    }

    fn reserve(&mut self, peer: Peer, client: Client, len: usize) -> Result<*mut u8> {
        if len > self.limits.max_frame {
            return Err(Class::INTERN.error(format!("btl/ofi was given a frame of {len} bytes")));
        }
        self.frames.reserve(&mut self.contacts, peer, client, len)
    }

    fn commit(&mut self, _peer: Peer) -> Result<()> {
        self.frames.commit(&mut self.endpoint).map(|len| self.bytes_sent.add(len as u64))
    }

    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        self.frames.retry(&mut self.endpoint, &self.contacts)?;
        let mut found = self.take_event()?;
        if found.is_none() {
            self.progress()?;
            found = self.take_event()?;
        }
        Ok(found.map(|found| *event = found).is_some())
    }

    fn is_flushed(&mut self) -> bool {
        !self.frames.is_sending() && !self.tasks.is_sending()
    }

    fn descriptor(&mut self) -> Option<i32> {
        Some(self.alarm.descriptor())
    }

    fn may_sleep(&mut self) -> Result<bool> {
        let has_events = self.frames.has_arrivals() || !self.tasks.finished.is_empty();
        if has_events || !self.endpoint.may_sleep() {
            return Ok(false);
        }
        let is_busy = self.frames.is_sending() || self.tasks.is_busy();
        let nap =
            if is_busy || self.endpoint.wait_object().is_none() { BUSY_NAP } else { IDLE_NAP };
        self.alarm.set(nap).map_err(cannot_wait).map(|()| true)
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let token = self.contacts.get(peer)?.token_in;
        let operation = Operation::ReceiveTagged(self.tag(token, done.client, name));
        // SAFETY: by this method's contract.
        unsafe { self.start_task(peer, operation, buffer, Default::default(), done) }
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let token = self.contacts.get(peer)?.token_out;
        let operation = Operation::SendTagged(self.tag(token, done.client, name));
        // SAFETY: by this method's contract.
        unsafe { self.start_task(peer, operation, buffer, Default::default(), done) }
    }

    unsafe fn register(&mut self, address: *mut u8, len: usize) -> Result<Registration> {
        if !self.limits.abilities.has(Abilities::PUT) {
            return Err(Error::declined("the libfabric provider has no RMA"));
        }
        let (id, mut key) = (self.next_region, [0; 2]);
        self.next_region += 1;
        if len > 0 {
            // SAFETY: by this method's contract.
            let region = unsafe { self.endpoint.expose(address, len) }?;
            key = [region.key(), region.origin];
            self.regions.insert(id, region);
        }
        Ok(Registration { id, key: key.into_iter().flat_map(u64::to_le_bytes).collect() })
    }

    fn deregister(&mut self, id: u64) -> Result<()> {
        self.regions.remove(&id);
        Ok(())
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let operation = Operation::Put(target(remote, key)?);
        // SAFETY: by this method's contract.
        unsafe { self.start_task(remote.peer, operation, local, Default::default(), done) }
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let operation = Operation::Get(target(remote, key)?);
        // SAFETY: by this method's contract.
        unsafe { self.start_task(remote.peer, operation, local, Default::default(), done) }
    }

    unsafe fn atomic(
        &mut self,
        atomic: &Atomic,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let op = fabric::atomic_op(atomic.op).filter(|_| matches!(atomic.width, 4 | 8));
        let op = op.ok_or_else(|| Class::INTERN.error(format!("btl/ofi cannot do {atomic:?}")))?;
        let is_wide = atomic.width == 8;
        // A narrow value is repeated, so that it starts its word in either byte order.
        let word = |value: u64| if is_wide { value } else { value << 32 | u64::from(value as u32) };
        let operands = [atomic.operand, atomic.compare].map(word);
        let operation = Operation::Atomic { target: target(remote, key)?, op, is_wide };
        let result = Buffer::contiguous(atomic.result, atomic.width as usize);
        // SAFETY: by this method's contract.
        unsafe { self.start_task(remote.peer, operation, &result, operands, done) }
    }

    fn leave(&mut self) {
        self.has_left = true;
    }

    fn part_from(&mut self, peer: Peer) {
        self.parted.insert(peer);
        self.failures.retain(|failure| failure.peer != peer);
    }
}

impl Ofi {
    /// # Safety
    /// `buffer` is valid for `operation` until `done` is reported.
    unsafe fn start_task(
        &mut self,
        peer: Peer,
        operation: Operation,
        buffer: &Buffer,
        operands: [u64; 2],
        done: Completion,
    ) -> Result<bool> {
        let needed = match operation {
            Operation::Put(_) | Operation::Get(_) => Abilities::PUT,
            Operation::Atomic { .. } => Abilities::ATOMICS,
            _ => Abilities::BULK,
        };
        if !self.limits.abilities.has(needed) {
            return Err(Class::INTERN.error("btl/ofi was asked for more than its provider offers"));
        }
        let address = self.contacts.get(peer)?.address;
        let task = Task { peer, address, operation, buffer: *buffer, done };
        // SAFETY: by the contract above, and the check.
        unsafe { self.tasks.start(&mut self.endpoint, task, operands) }
    }
}
