//! A [`Path`] as its clients see it: one btl, which they use for its peer.

use std::rc::{Rc, Weak};

use mortise_abi::btl::{
    Abilities, Atomic, BtlRef, BtlWrapper, Client, Completion, Limits, Payload, Remote,
};
use mortise_abi::{Buffer, Peer};
use mortise_plugin::{Error, Result};

use super::path::{Carrier, Choice, Path};
use super::stripes::MIN_STRIPED;
use crate::progress::engine::Engine;

pub struct Multilink {
    /// Weak, since the engine owns the clients.
    engine: Weak<Engine>,
    path: Rc<Path>,
}

impl Multilink {
    pub fn new(engine: &Rc<Engine>, path: Rc<Path>) -> Self {
        Self { engine: Rc::downgrade(engine), path }
    }

    /// Hands the stripes that were just queued to the btls, now or in a later round.
    fn flush(&self) -> Result<bool> {
        self.path.flush()?;
        if self.path.has_backlog() {
            self.engine.upgrade().inspect(|engine| engine.schedule_path(self.path.peer));
        }
        Ok(true)
    }

    /// Runs an access to a peer's memory. Its key is the preferred btl's, so no other can do it.
    fn access(&self, peer: Peer, run: impl FnOnce(&BtlRef) -> Result<bool>) -> Result<bool> {
        // A window does the atomics on all its ranks through one route.
        let other = (peer != self.path.peer).then(|| self.engine.upgrade()?.links.known_path(peer));
        if let Some(path) = other.as_ref().map_or(Some(&self.path), Option::as_ref) {
            if path.settled()?.is_none() {
                return Ok(false);
            } else if path.choice.get() == Choice::Spare {
                let name = &path.preferred.transport.name;
                return Err(Error::declined(format!("btl/{name} does not reach {peer}")));
            }
        }
        run(self.inner())
    }
}

fn is_striped(carrier: &Carrier, buffer: &Buffer) -> bool {
    carrier.links.len() > 1 && buffer.len() >= MIN_STRIPED
}

impl BtlWrapper for Multilink {
    const BYPASS: Abilities = Abilities::ALL;

    fn inner(&self) -> &BtlRef {
        self.path.preferred.btl()
    }

    fn limits(&mut self) -> Limits {
        self.path.limits()
    }

    fn send(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload<'_>,
    ) -> Result<bool> {
        let Some(carrier) = self.path.settled()? else { return Ok(false) };
        carrier.btl().send(peer, client, header, payload)
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let Some(carrier) = self.path.settled()? else { return Ok(false) };
        // SAFETY: the same contract.
        unsafe {
            if !is_striped(carrier, buffer) {
                return carrier.btl().receive_bulk(peer, name, buffer, done);
            }
            self.path.stripes.borrow_mut().receive(&carrier.links, name, buffer, done)?;
        }
        self.flush()
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let Some(carrier) = self.path.settled()? else { return Ok(false) };
        // SAFETY: the same contract.
        unsafe {
            if !is_striped(carrier, buffer) {
                return carrier.btl().send_bulk(peer, name, buffer, done);
            }
            self.path.stripes.borrow_mut().send(name, buffer, done)?;
        }
        self.flush()
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.access(remote.peer, |btl| unsafe { btl.put(local, remote, key, done) })
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.access(remote.peer, |btl| unsafe { btl.get(local, remote, key, done) })
    }

    unsafe fn pull(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
        released: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.access(remote.peer, |btl| unsafe { btl.pull(local, remote, key, done, released) })
    }

    unsafe fn atomic(
        &mut self,
        atomic: &Atomic,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        let started =
            self.access(remote.peer, |btl| unsafe { btl.atomic(atomic, remote, key, done) });
        // Frames cannot stand in, since they would not be atomic with the other ranks' updates.
        started.map_err(|error| match error.is_declined() {
            true => Error::other("an atomic operation of the fabric cannot be done")
                .because(error.message())
                .help("mend the fabric, or do not set `acc_single_intrinsic`"),
            false => error,
        })
    }
}
