//! The `Btl` implementation. A put or a get has copied its data when its call returns.

use std::collections::VecDeque;
use std::ptr;

use mortise_ring::stores::LONG;
use mortise_sdk::btl::{Abilities, Btl, Client, Completion, Event, Limits, Registration, Remote};
use mortise_sdk::tracing::info;
use mortise_sdk::{Buffer, Class, Counter, Error, Host, Peer, PeerMap, Result};

use crate::card::Card;
use crate::copy::fill;
use crate::endpoint::{Endpoint, Local};
use crate::inbox::Inbox;
use crate::layout::Layout;
use crate::params::{SingleCopy, SmParams};
use crate::single_copy::{Cookie, Direction, allow_ptrace_by_siblings};

pub struct Sm {
    endpoints: PeerMap<Endpoint>,
    local: Local,
    inbox: Inbox,
    reserved: Option<Reserved>,
    /// Where a client fills a long frame that is to be streamed into its slot.
    staging: Vec<u8>,
    /// The ends of puts and gets, not yet reported.
    finished: VecDeque<Event>,
    frames_sent: Counter,
    bytes_sent: Counter,
    bytes_copied: Counter,
    limits: Limits,
    /// Peers from here on belong to other jobs, and know this process by another number.
    job_size: u32,
    cookie: Cookie,
}

/// A frame that awaits its commit.
struct Reserved {
    peer: Peer,
    client: Client,
    len: usize,
    /// Its slot, if the client was given the staging area instead.
    staged_for: Option<*mut u8>,
}

impl Sm {
    pub fn open(host: &Host, params: SmParams) -> Result<Self> {
        let (me, local_peers) = (host.me(), host.local_peers());
        if local_peers.len() < 2 {
            return Err(Error::declined("no other rank runs on this node"));
        }
        let layout = Layout::new(&params, local_peers.len());
        let inbox = Inbox::create(host, layout, local_peers.len()).map_err(|cause| {
            host.warn(
                &Error::other("btl/sm is off, so messages take a slower way")
                    .because(cause.summary()),
            );
            Error::declined(cause.summary())
        })?;
        let mut abilities = Abilities::NODE | Abilities::SHARED_MEMORY;
        if params.single_copy == SingleCopy::Cma {
            allow_ptrace_by_siblings();
            abilities = abilities | Abilities::PUT | Abilities::GET | Abilities::PREFERS_GET;
        }
        info!(
            "{} ranks on this node; a segment of {} bytes with {} rings; eager limit {} bytes; single copy {}",
            local_peers.len(),
            layout.size(),
            layout.rings,
            params.eager_limit.0,
            if params.single_copy == SingleCopy::Cma { "by CMA" } else { "off" },
        );
        Ok(Self {
            endpoints: PeerMap::default(),
            local: Local {
                host: host.clone(),
                me,
                number: local_peers.partition_point(|&peer| peer < me),
                layout,
                ring_threshold: params.fbox_threshold,
            },
            inbox,
            reserved: None,
            staging: Vec::new(),
            finished: VecDeque::new(),
            frames_sent: host.counter("frames_sent", "Frames sent through shared memory"),
            bytes_sent: host.counter("bytes_sent", "Bytes sent through shared memory"),
            bytes_copied: host.counter("single_copy_bytes", "Bytes that the kernel copied"),
            limits: Limits {
                abilities,
                max_frame: layout.max_frame,
                fragment: params.max_send_size.0,
                eager: params.eager_limit.0,
            },
            job_size: host.peer_count(),
            cookie: Cookie::new(),
        })
    }

    #[inline]
    fn count(&self, len: usize) {
        self.frames_sent.add(1);
        self.bytes_sent.add(len as u64);
    }

    #[inline(never)]
    fn send_slow(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &[u8],
    ) -> Result<bool> {
        let endpoint = self.endpoints.get_mut(peer).ok_or_else(|| unreached(peer))?;
        let len = header.len() + payload.len();
        if !endpoint.send(&self.local, client, header, payload) {
            return self.check_len(len).map(|()| false);
        }
        self.count(len);
        Ok(true)
    }

    #[inline(never)]
    fn poll_slow(&mut self, event: &mut Event) -> Result<bool> {
        if let Some(finished) = self.finished.pop_front() {
            *event = finished;
            return Ok(true);
        }
        self.inbox.poll(event)
    }

    /// # Safety
    /// As for `put` or `get`.
    unsafe fn copy(
        &mut self,
        direction: Direction,
        local: &Buffer,
        remote: Remote,
        done: Completion,
    ) -> Result<bool> {
        let endpoint = self.endpoints.get_mut(remote.peer).ok_or_else(|| unreached(remote.peer))?;
        let Some(start) = local.as_contiguous() else {
            return Err(Class::INTERN.error("btl/sm was asked to put or get scattered data"));
        };
        // SAFETY: by the contract above.
        unsafe { endpoint.process.copy(direction, start, remote.address, local.len()) }?;
        self.bytes_copied.add(local.len() as u64);
        self.finished.push_back(Event::done(remote.peer, done));
        Ok(true)
    }

    /// Tells a full ring from a frame that will never fit.
    #[cold]
    fn check_len(&self, len: usize) -> Result<()> {
        let most = self.limits.max_frame;
        if len <= most {
            return Ok(());
        }
        Err(Class::INTERN.error(format!("btl/sm was given a frame of {len} bytes; {most} fit")))
    }
}

impl Btl for Sm {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        let (segment, identity) = (self.inbox.segment.id(), self.cookie.identity());
        Card { segment, rank: self.local.me, identity }.to_bytes()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        let Local { host, me, .. } = &self.local;
        if self.endpoints.get_mut(peer).is_some() {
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
        self.endpoints.insert(peer, Endpoint::attach(&self.local, peer, &card)?);
        Ok(())
    }

    #[inline]
    fn send(&mut self, peer: Peer, client: Client, header: &[u8], payload: &[u8]) -> Result<bool> {
        let endpoint = self.endpoints.get_mut(peer);
        if endpoint.is_some_and(|endpoint| endpoint.send_line(&self.local, client, header, payload))
        {
            self.count(header.len() + payload.len());
            return Ok(true);
        }
        self.send_slow(peer, client, header, payload)
    }

    fn reserve(&mut self, peer: Peer, client: Client, len: usize) -> Result<*mut u8> {
        let endpoint = self.endpoints.get_mut(peer).ok_or_else(|| unreached(peer))?;
        let Some(slot) = endpoint.reserve(&self.local, len) else {
            return self.check_len(len).map(|()| ptr::null_mut());
        };
        let is_staged = len >= LONG && endpoint.stores.wants_copy();
        self.reserved = Some(Reserved { peer, client, len, staged_for: is_staged.then_some(slot) });
        if !is_staged {
            return Ok(slot);
        }
        self.staging.resize(len.max(self.staging.len()), 0);
        Ok(self.staging.as_mut_ptr())
    }

    fn commit(&mut self, peer: Peer) -> Result<()> {
        let (Some(Reserved { client, len, staged_for, .. }), Some(endpoint)) =
            (self.reserved.take().filter(|frame| frame.peer == peer), self.endpoints.get_mut(peer))
        else {
            return Err(Class::INTERN.error(format!("btl/sm has no frame reserved for {peer}")));
        };
        // SAFETY: the client's last call reserved this frame, whose slot holds `len` bytes.
        unsafe {
            if let Some(slot) = staged_for {
                fill(slot, &[], &self.staging[..len], &endpoint.stores);
            }
            endpoint.commit(&self.local, client, len);
        }
        self.count(len);
        Ok(())
    }

    #[inline]
    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        if self.finished.is_empty()
            && let Some(found) = self.inbox.poll_fast(event)
        {
            return Ok(found);
        }
        self.poll_slow(event)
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

#[cold]
fn unreached(peer: Peer) -> Error {
    Class::INTERN.error(format!("btl/sm was asked to send to {peer} before it reached it"))
}
