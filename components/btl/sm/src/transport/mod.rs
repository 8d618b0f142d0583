//! The btl's state, and the slower ways of sending and polling.

mod calls;

use std::collections::VecDeque;

use mortise_sdk::btl::{Abilities, Client, Event, Limits};
use mortise_sdk::tracing::info;
use mortise_sdk::{Class, Counter, Error, Host, Peer, PeerMap, Result};

use crate::inbox::Inbox;
use crate::layout::Layout;
use crate::link::{Link, Origin};
use crate::params::{SingleCopy, SmParams};
use crate::single_copy::{Beacon, admit_siblings};

pub struct Sm {
    links: PeerMap<Link>,
    origin: Origin,
    inbox: Inbox,
    reserved: Option<Reserved>,
    /// Where a client fills a long frame that is to be streamed into its room.
    staging: Vec<u8>,
    /// The ends of puts and gets, not yet reported.
    finished: VecDeque<Event>,
    frames_sent: Counter,
    bytes_sent: Counter,
    bytes_copied: Counter,
    limits: Limits,
    /// Peers from here on belong to other jobs, and know this process by another number.
    job_size: u32,
    beacon: Beacon,
}

/// A frame that awaits its commit.
struct Reserved {
    peer: Peer,
    client: Client,
    len: usize,
    /// Its room, if the client was given the staging area instead.
    staged_for: Option<*mut u8>,
}

impl Sm {
    pub fn open(host: &Host, params: SmParams) -> Result<Self> {
        let (me, neighbours) = (host.me(), host.local_peers());
        if neighbours.len() < 2 {
            return Err(Error::declined("no other rank runs on this node"));
        }
        let layout = Layout::new(&params, neighbours.len());
        let inbox = Inbox::create(host, layout, neighbours.len()).map_err(|cause| {
            host.warn(
                &Error::other("btl/sm is off, so messages take a slower way")
                    .because(cause.summary()),
            );
            Error::declined(cause.summary())
        })?;
        let mut abilities = Abilities::NODE | Abilities::SHARED_MEMORY;
        if params.single_copy == SingleCopy::Cma {
            admit_siblings();
            abilities = abilities | Abilities::PUT | Abilities::GET | Abilities::PREFERS_GET;
        }
        info!(
            "{} ranks on this node; a segment of {} bytes with {} rings; eager limit {} bytes; single copy {}",
            neighbours.len(),
            layout.size(),
            layout.rings,
            params.eager_limit.0,
            if params.single_copy == SingleCopy::Cma { "by CMA" } else { "off" },
        );
        Ok(Self {
            links: PeerMap::default(),
            origin: Origin {
                host: host.clone(),
                me,
                number: neighbours.partition_point(|&peer| peer < me),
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
            beacon: Beacon::new(),
        })
    }

    #[inline]
    fn count(&self, len: usize) {
        self.frames_sent.add(1);
        self.bytes_sent.add(len as u64);
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &[u8],
    ) -> Result<bool> {
        let link = self.links.get_mut(peer).ok_or_else(|| unreached(peer))?;
        let len = header.len() + payload.len();
        if !link.send(&self.origin, client, header, payload) {
            return self.check_len(len).map(|()| false);
        }
        self.count(len);
        Ok(true)
    }

    #[inline(never)]
    fn poll_all(&mut self, event: &mut Event) -> Result<bool> {
        if let Some(finished) = self.finished.pop_front() {
            *event = finished;
            return Ok(true);
        }
        self.inbox.poll(event)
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

#[cold]
fn unreached(peer: Peer) -> Error {
    Class::INTERN.error(format!("btl/sm was asked to send to {peer} before it reached it"))
}
