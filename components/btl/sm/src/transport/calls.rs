//! What clients call.
//!
//! Invariant: `reserved` describes the room that its peer's link gave last, since a client's next
//! call after `reserve` is `commit`. A put or a get has copied its data when its call returns.

use std::ptr;

use mortise_ring::stores::LONG;
use mortise_sdk::btl::{Btl, Client, Completion, Event, Limits, Registration, Remote};
use mortise_sdk::{Buffer, Class, Error, Peer, Result};

use super::{Reserved, Sm, unreached};
use crate::card::Card;
use crate::copy::fill;
use crate::link::{Link, Origin};
use crate::single_copy::Direction;

impl Btl for Sm {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        let (segment, identity) = (self.inbox.segment.id(), self.beacon.identity());
        Card { segment, rank: self.origin.me, identity }.to_bytes()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        let Origin { host, me, .. } = &self.origin;
        if self.links.get_mut(peer).is_some() {
            return Ok(());
        } else if peer == *me {
            return Err(Error::declined("it is this process"));
        } else if host.node_of(peer) != host.node_of(*me) {
            return Err(Error::declined("it runs on another node"));
        }
        let card = host.card(peer)?.ok_or_else(|| Error::declined("btl/sm is not open there"))?;
        let card = Card::from_bytes(&card).ok_or_else(|| {
            Class::INTERN.error(format!("the btl/sm card of {peer} is malformed"))
        })?;
        if peer.0 >= self.job_size || card.rank != peer {
            return Err(Error::declined("it belongs to another job"));
        }
        self.links.insert(peer, Link::attach(&self.origin, peer, &card)?);
        Ok(())
    }

    #[inline]
    fn send(&mut self, peer: Peer, client: Client, header: &[u8], payload: &[u8]) -> Result<bool> {
        let link = self.links.get_mut(peer);
        if link.is_some_and(|link| link.send_line(&self.origin, client, header, payload)) {
            self.count(header.len() + payload.len());
            return Ok(true);
        }
        self.send_any(peer, client, header, payload)
    }

    fn reserve(&mut self, peer: Peer, client: Client, len: usize) -> Result<*mut u8> {
        let link = self.links.get_mut(peer).ok_or_else(|| unreached(peer))?;
        let Some(room) = link.reserve(&self.origin, len) else {
            return self.check_len(len).map(|()| ptr::null_mut());
        };
        let is_staged = len >= LONG && link.stores.wants_copy();
        self.reserved = Some(Reserved { peer, client, len, staged_for: is_staged.then_some(room) });
        if !is_staged {
            return Ok(room);
        }
        self.staging.resize(len.max(self.staging.len()), 0);
        Ok(self.staging.as_mut_ptr())
    }

    fn commit(&mut self, peer: Peer) -> Result<()> {
        let (Some(Reserved { client, len, staged_for, .. }), Some(link)) =
            (self.reserved.take().filter(|frame| frame.peer == peer), self.links.get_mut(peer))
        else {
            return Err(Class::INTERN.error(format!("btl/sm has no frame reserved for {peer}")));
        };
        // SAFETY: the client's last call reserved this frame, whose room holds `len` bytes.
        unsafe {
            if let Some(room) = staged_for {
                fill(room, &[], &self.staging[..len], &link.stores);
            }
            link.commit(&self.origin, client, len);
        }
        self.count(len);
        Ok(())
    }

    #[inline]
    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        if self.finished.is_empty()
            && let Some(found) = self.inbox.glance(event)
        {
            return Ok(found);
        }
        self.poll_all(event)
    }

    fn may_sleep(&mut self) -> Result<bool> {
        Ok(self.finished.is_empty())
    }

    /// The kernel needs no notice.
    unsafe fn register(&mut self, _: *mut u8, _: usize) -> Result<Registration> {
        Ok(Registration { id: 0, key: Default::default() })
    }

    fn deregister(&mut self, _: u64) -> Result<()> {
        Ok(())
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        _: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: by this method's contract.
        unsafe { self.copy(Direction::Write, local, remote, done) }
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        _: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: by this method's contract.
        unsafe { self.copy(Direction::Read, local, remote, done) }
    }
}

impl Sm {
    /// # Safety
    /// As for `put` or `get`.
    unsafe fn copy(
        &mut self,
        direction: Direction,
        local: &Buffer,
        remote: Remote,
        done: Completion,
    ) -> Result<bool> {
        let link = self.links.get_mut(remote.peer).ok_or_else(|| unreached(remote.peer))?;
        let Some(start) = local.as_contiguous() else {
            return Err(Class::INTERN.error("btl/sm was asked to put or get scattered data"));
        };
        // SAFETY: by the contract above.
        unsafe { link.process.copy(direction, start, remote.address, local.len()) }?;
        self.bytes_copied.add(local.len() as u64);
        self.finished.push_back(Event::done(remote.peer, done));
        Ok(true)
    }
}
