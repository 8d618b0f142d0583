//! What clients call.
//!
//! Invariant: a buffer that the client lends for reading goes only to `outgoing`, and one for writing
//! only to `incoming`. Both give up its [`Transfer`] before its completion is reported.

use std::time::{Duration, Instant};

use mortise_sdk::btl::{Btl, Client, Completion, Event, Limits};
use mortise_sdk::{Buffer, Peer, Result};

use super::{Link, Tcp};
use crate::stream::{Connection, Transfer};

/// Up to this length, copying a frame together is quicker than a vectored write.
const GATHERED: usize = 2048;

impl Btl for Tcp {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        self.connector.card()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        self.parted.remove(&peer);
        self.connector.reach(peer)
    }

    fn send(&mut self, peer: Peer, client: Client, header: &[u8], payload: &[u8]) -> Result<bool> {
        let len = header.len() + payload.len();
        if !self.takes_frame(peer, len)? {
            return Ok(false);
        }
        if len > GATHERED {
            return self.write_frame(peer, (client, len), Some([header, payload]), true);
        }
        let (first, second) = self.frame_room(len).split_at_mut(header.len());
        first.copy_from_slice(header);
        second.copy_from_slice(payload);
        self.write_frame(peer, (client, len), None, true)
    }

    fn reserve(&mut self, peer: Peer, client: Client, len: usize) -> Result<*mut u8> {
        if !self.takes_frame(peer, len)? {
            return Ok(std::ptr::null_mut());
        }
        self.reserved = (client, len);
        Ok(self.frame_room(len).as_mut_ptr())
    }

    fn commit(&mut self, peer: Peer) -> Result<()> {
        self.write_frame(peer, self.reserved, None, false).map(drop)
    }

    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        self.next_event(event)
    }

    fn is_flushed(&mut self) -> bool {
        self.end_bursts();
        let is_flushed = self.links.connections().all(Connection::is_delivered);
        if !is_flushed {
            // No event tells when the kernel's queue has emptied.
            let _ = self.poller.wake_by(Instant::now() + Duration::from_millis(1));
        }
        is_flushed
    }

    fn descriptor(&mut self) -> Option<i32> {
        Some(self.poller.descriptor())
    }

    fn may_sleep(&mut self) -> Result<bool> {
        self.end_bursts();
        self.favourite.forget();
        self.linger = Default::default();
        Ok(!self.unparsed && self.ready.is_empty() && self.finished.is_empty())
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let Some(connection) = self.bulk_connection(peer)? else { return Ok(false) };
        // SAFETY: by this method's contract.
        connection.incoming.expect(unsafe { Transfer::new(buffer, name, done) });
        Ok(true)
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let Some(connection) = self.bulk_connection(peer)? else { return Ok(false) };
        // SAFETY: by this method's contract; `Outgoing` only reads.
        connection.outgoing.push(unsafe { Transfer::new(buffer, name, done) });
        if !connection.outgoing.is_full() {
            self.flush(peer)?;
        }
        Ok(true)
    }

    fn leave(&mut self) {
        if !std::mem::replace(&mut self.has_left, true) {
            self.losses.clear();
            self.links.connections().for_each(Connection::say_goodbye);
        }
    }

    fn part_from(&mut self, peer: Peer) {
        self.parted.insert(peer);
        if self.losses.extract_if(.., |loss| loss.peer == peer).count() > 0 {
            *self.links.of(peer) = Link::Departed;
        }
    }
}
