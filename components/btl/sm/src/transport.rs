//! The `Btl` implementation.

use std::time::{Duration, Instant};

use mortise_ring::single_copy::{Cookie, Direction};
use mortise_sdk::btl::{
    Abilities, Btl, Client, Completion, Delivery, Limits, Payload, Registration, Remote,
};
use mortise_sdk::tracing::info;
use mortise_sdk::{Buffer, Class, Error, Host, Peer, PeerMap, Result};

use crate::card::{Card, job_of};
use crate::endpoint::{Addressee, Endpoint, Local};
use crate::inbox::{Inbox, overwritten};
use crate::layout::Layout;
use crate::params::{SingleCopy, SmParams};
use crate::transfer::{Common, Key, Link, Order, Scattered, Slots};

/// Memory that goes unused from one look to the next is given back. The looks are at least this far apart.
const IDLE_TIME: Duration = Duration::from_millis(500);

pub struct Sm {
    inbox: Inbox,
    links: Links,
    limits: Limits,
    /// How many ranks this job has on the node.
    ranks: usize,
    cookie: Cookie,
    last_look_at_memory: Instant,
}

struct Links {
    by_peer: PeerMap<Link>,
    common: Common,
    /// The peers of all links, and of those that may have work.
    all: Vec<Peer>,
    active: Vec<Peer>,
}

impl Links {
    fn reach(&mut self, peer: Peer) -> Result<()> {
        let local @ Local { host, params, .. } = &self.common.local;
        if self.by_peer.get_mut(peer).is_some() {
            return Ok(());
        } else if peer == host.me() {
            return Err(Error::declined("it is this process"));
        } else if host.node_of(peer) != host.node_of(host.me()) {
            return Err(Error::declined("it runs on another node"));
        }
        let card = host.card(peer)?.ok_or_else(|| Error::declined("btl/sm is not open there"))?;
        let card = Card::from_bytes(&card).ok_or_else(|| {
            Class::INTERN.error(format!("the btl/sm card of {peer} is malformed"))
        })?;
        if card.settings != params.hash() {
            return Err(Error::declined("its job has other `btl_sm_` parameters"));
        }
        let endpoint = Endpoint::attach(local, peer, &card)?;
        self.by_peer.insert(peer, Link::new(peer, endpoint, card.identity));
        self.all.push(peer);
        Ok(())
    }

    /// Runs `step`, which may give the link to `peer` work.
    fn with<T>(&mut self, peer: Peer, step: impl FnOnce(&mut Link, &mut Common) -> T) -> Result<T> {
        self.reach(peer)?;
        let link = self.by_peer.get_mut(peer).expect("it was just reached");
        let was_idle = link.is_idle();
        let outcome = step(link, &mut self.common);
        if was_idle && !link.is_idle() && !self.active.contains(&peer) {
            self.active.push(peer);
        }
        Ok(outcome)
    }

    /// Runs `step` on each link that has work, and says whether it held for any.
    fn any_active(&mut self, step: impl Fn(&mut Link, &mut Common) -> bool) -> bool {
        let mut has_held = false;
        self.active.retain(|peer| {
            self.by_peer.get_mut(*peer).is_some_and(|link| {
                has_held |= step(link, &mut self.common);
                !link.is_idle()
            })
        });
        has_held
    }

    fn has_work(&self) -> bool {
        !(self.active.is_empty() && self.common.finished.is_empty())
    }
}

impl Sm {
    pub fn open(host: &Host, params: SmParams) -> Result<Self> {
        let ranks = host.local_peers().len();
        let layout = Layout::new(&params, ranks);
        let inbox = Inbox::create(host, layout, ranks).map_err(|cause| {
            host.warn(
                &Error::other("btl/sm is off, so messages take a slower way")
                    .because(cause.summary()),
            );
            Error::declined(cause.summary())
        })?;
        info!(
            "{ranks} ranks on this node; a segment of {} bytes with {} rings; lanes of {} bytes; eager limit {} bytes",
            layout.size(),
            layout.rings,
            layout.lane.unwrap_or(0),
            params.eager_limit.0,
        );
        let limits = Limits {
            abilities: Abilities::NODE
                | Abilities::SHARED_MEMORY
                | Abilities::PUT
                | Abilities::GET
                | Abilities::PULL,
            max_frame: layout.max_frame,
            fragment: params.max_send_size.0,
            eager: params.eager_limit.0,
        };
        let bytes_streamed =
            host.counter("streamed_bytes", "Bytes written with non-temporal stores");
        let local = Local {
            host: host.clone(),
            params,
            staging: Vec::new(),
            bytes_streamed,
            mailed: host.counter("frames_in_mailboxes", "Long frames sent in a mailbox"),
            mailboxes: inbox.mailboxes.clone(),
        };
        // SAFETY: the segment holds the layout.
        let slots = unsafe { Slots::new(&inbox.segment, layout.slots_in(&inbox.segment)) };
        let (by_peer, all, active) = Default::default();
        let links = Links { by_peer, common: Common::new(local, slots), all, active };
        Ok(Self {
            inbox,
            links,
            limits,
            ranks,
            cookie: Cookie::default(),
            last_look_at_memory: Instant::now(),
        })
    }

    #[inline(never)]
    fn send_slow(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload,
    ) -> Result<bool> {
        let Some(link) = self.links.by_peer.get_mut(peer) else {
            // What the client still owes a peer that it has parted from is dropped.
            return self
                .reach(peer)
                .map_or(Ok(true), |()| self.send_slow(peer, client, header, payload));
        };
        let (len, common) = (header.len() + payload.len(), &mut self.links.common);
        if !link.channel.endpoint.send(
            &mut common.local,
            Addressee::Client(client),
            header,
            payload,
        ) {
            return self.check_len(len).map(|()| false);
        }
        common.counters.count_frame(len);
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

    #[inline(never)]
    fn poll_with_chores(&mut self, to: &mut Delivery) -> Result<bool> {
        if !self.links.has_work() && !self.inbox.has_note() {
            self.release_idle_memory();
        }
        let has_moved = self.step(to);
        self.inbox.has_chores = self.links.has_work();
        has_moved
    }

    /// What peers wait for comes first, then what they have sent, and last what can be done without them.
    fn step(&mut self, to: &mut Delivery) -> Result<bool> {
        let mut has_copied = self.take_note()?;
        if self.links.common.finished.is_empty() {
            let has_arrivals = !self.inbox.is_empty();
            has_copied |= self.links.any_active(|link, common| link.serve(common, has_arrivals));
        }
        if let Some(done) = self.links.common.finished.pop_front() {
            return to.done(done).map(|()| true);
        }
        let has_polled = self.inbox.poll(to)?;
        has_copied |= self.take_note()?;
        Ok(has_copied || has_polled | self.links.any_active(Link::work_alone))
    }

    fn take_note(&mut self) -> Result<bool> {
        let read =
            |peer, frame: &[u8]| self.links.with(peer, |link, common| link.on_note(common, frame));
        match self.inbox.take_note(read) {
            // A peer that cannot be reached has parted, and waits for nothing.
            Some(taken) => taken.unwrap_or(Ok(())).map(|()| true).map_err(overwritten),
            None => Ok(false),
        }
    }

    fn release_idle_memory(&mut self) {
        if self.last_look_at_memory.elapsed() < IDLE_TIME {
            return;
        }
        self.last_look_at_memory = Instant::now();
        self.inbox.release_if_idle();
        for peer in &self.links.all {
            if let Some(link) = self.links.by_peer.get_mut(*peer) {
                link.channel.endpoint.release_if_idle();
            }
        }
    }

    /// Lets peers copy from and to this process, before they are told an address.
    fn admit_peers(&self) {
        if self.links.common.local.params.single_copy != SingleCopy::None {
            self.cookie.admit_siblings();
        }
    }

    /// # Safety
    /// As for `put`, `get` or `pull`.
    unsafe fn start(
        &mut self,
        direction: Direction,
        local: &Buffer,
        (remote, key): (Remote, &[u8]),
        (done, released): (Completion, Option<Completion>),
    ) -> Result<bool> {
        if direction == Direction::Write && local.as_contiguous().is_none() {
            return Err(Class::INTERN.error("btl/sm was asked to put scattered data"));
        }
        self.admit_peers();
        let (key, scattered) = (Key::from_bytes(key), Scattered::from_key(key));
        let order = Order {
            direction,
            local: *local,
            remote: remote.address,
            key,
            scattered,
            done,
            released,
        };
        // SAFETY: the same contract.
        self.links.with(remote.peer, |link, common| unsafe { link.start(common, order) })??;
        self.inbox.has_chores = true;
        Ok(true)
    }
}

impl Btl for Sm {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        let (segment, identity) = (self.inbox.segment.id(), self.cookie.identity());
        let settings = self.links.common.local.params.hash();
        let job = job_of(&self.links.common.local.host);
        Card { segment, ranks: self.ranks, settings, job, identity }.to_bytes()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        self.links.reach(peer)
    }

    #[inline]
    fn send(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload,
    ) -> Result<bool> {
        let Links { by_peer, common, .. } = &mut self.links;
        if let (Some(link), Some(bytes)) = (by_peer.get_mut(peer), payload.as_slice())
            && link.channel.endpoint.send_line(&common.local, client, header, bytes)
        {
            common.counters.count_frame(header.len() + bytes.len());
            return Ok(true);
        }
        self.send_slow(peer, client, header, payload)
    }

    #[inline]
    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        match self.inbox.has_chores {
            false => self.inbox.poll(to),
            true => self.poll_with_chores(to),
        }
    }

    fn is_flushed(&mut self) -> bool {
        !self.links.any_active(|link, _| !link.is_flushed())
    }

    fn may_sleep(&mut self) -> Result<bool> {
        if self.inbox.has_note() || !self.links.common.finished.is_empty() {
            return Ok(false);
        }
        self.release_idle_memory();
        Ok(!self.links.any_active(|link, common| !link.may_sleep(common)))
    }

    fn part_from(&mut self, peer: Peer) {
        self.links.by_peer.remove(peer);
        self.links.all.retain(|other| *other != peer);
    }

    /// The key is empty unless peers can map the memory.
    unsafe fn register(&mut self, address: *mut u8, len: usize) -> Result<Registration> {
        self.admit_peers();
        let key = Key::of(&self.links.common.local.host, address, len);
        let key = key.map_or_else(Default::default, |key| key.to_bytes().into_iter().collect());
        Ok(Registration { id: self.links.common.register(), key })
    }

    unsafe fn register_scattered(&mut self, data: &Buffer) -> Result<Registration> {
        self.admit_peers();
        let common = &mut self.links.common;
        let id = common.register();
        // SAFETY: by this method's contract.
        let Some(key) = (unsafe { Scattered::key(id, data) }) else {
            common.deregister(id);
            return Err(Error::declined("its layout has no description"));
        };
        common.scattered.insert(id, *data);
        Ok(Registration { id, key: key.into_iter().collect() })
    }

    fn favours_frames(&mut self, peer: Peer, len: usize) -> bool {
        let Links { by_peer, common, .. } = &mut self.links;
        let SmParams { eager_limit, eager_stretch, single_copy, .. } = common.local.params;
        single_copy == SingleCopy::Auto
            && len <= eager_limit.0.saturating_mul(eager_stretch)
            && by_peer.get_mut(peer).is_some_and(|link| {
                len <= link.channel.endpoint.lane_size() / 2 && link.streaks.take_turn(len)
            })
    }

    fn deregister(&mut self, id: u64) -> Result<()> {
        self.links.common.deregister(id);
        Ok(())
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: by this method's contract.
        unsafe { self.start(Direction::Write, local, (remote, key), (done, None)) }
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: by this method's contract.
        unsafe { self.start(Direction::Read, local, (remote, key), (done, None)) }
    }

    unsafe fn pull(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
        released: Completion,
    ) -> Result<bool> {
        // SAFETY: by this method's contract.
        unsafe { self.start(Direction::Read, local, (remote, key), (done, Some(released))) }
    }
}
