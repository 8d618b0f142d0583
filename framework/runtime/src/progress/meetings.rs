//! Meeting processes outside `MPI_Init`, and parting from those of other jobs.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use mortise_abi::Peer;
use mortise_abi::btl::{Abilities, BtlRef};
use mortise_plugin::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::engine::Engine;
use crate::process::card::Card;
use crate::process::node::Node;

/// How often a waiting process looks whether the connected ones on its node still run.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// A lost process's launcher gets this long to end the job, since it can say more.
const GRACE: Duration = Duration::from_secs(1);

/// The first and the longest pause between two questions to the launcher.
const PAUSES: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(50)];

type Joining = Pin<Box<dyn Future<Output = Result<()>>>>;

#[derive(Default)]
pub(crate) struct Meetings {
    /// A rank that began with a session goes through the job's fences while it does other things.
    pub joining: RefCell<Option<Joining>>,
    next_join_step: Cell<Option<Instant>>,
    /// `None` while no process of another job is a neighbour.
    next_watch: Cell<Option<Instant>>,
}

impl Engine {
    /// What others need to reach this process.
    pub fn card(&self) -> Result<Card> {
        let mut card = self.opened().opener.borrow().card();
        let pml = self.opened().pml_name.borrow();
        card.add("pml", pml.as_bytes());
        if let Some(network) = &*self.opened().network.borrow() {
            card.add(format!("pml/{pml}"), network.driver.card());
        }
        self.process.describe(&mut card).map(|()| card)
    }

    /// Shares memory and doorbells with those of `peers` that are on this node, which do the same.
    /// Their cards are known.
    pub fn greet(&self, peers: impl Iterator<Item = Peer>) -> Result<()> {
        self.watch_neighbours();
        let neighbours = self.process.begin_meetings(peers)?;
        let Ok(node) = self.process.node() else { return Ok(()) };
        if neighbours.iter().any(|peer| self.process.is_of_other_job(*peer)) {
            self.meetings.next_watch.set(Some(Instant::now() + WATCH_INTERVAL));
        }
        self.poll_until(|| node.has_met(&neighbours))
    }

    /// Makes progress until `done` holds, which may ask the launcher and so is called ever less often.
    pub fn poll_until(&self, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
        let [mut pause, longest] = PAUSES;
        while !done()? {
            let socket = self.process.node().ok().and_then(Node::socket);
            let until = Instant::now() + pause;
            while self.poll() && Instant::now() < until {}
            let left = until.saturating_duration_since(Instant::now());
            let mut wanted: Vec<_> =
                socket.iter().map(|it| PollFd::new(it, PollFlags::IN)).collect();
            let left = Timespec { tv_sec: 0, tv_nsec: left.subsec_nanos().into() };
            let _interrupted = self.lock.unlocked(|| poll(&mut wanted, Some(&left)));
            self.process.node().ok().inspect(|node| node.take_greetings());
            self.advance_joining();
            self.tend_meetings();
            pause = longest.min(pause * 2);
        }
        Ok(())
    }

    /// What a process that waits does now and then.
    pub(super) fn tend_meetings(&self) {
        let is_due = |due: &Cell<Option<Instant>>| due.get().is_some_and(|at| at <= Instant::now());
        if is_due(&self.meetings.next_join_step) {
            self.advance_joining();
        }
        if is_due(&self.meetings.next_watch) {
            self.watch_neighbours();
        }
        self.watch_links();
    }

    pub fn advance_joining(&self) {
        let Some(mut joining) = self.meetings.joining.take() else { return };
        self.meetings.next_join_step.set(None);
        match joining.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(end) => self.or_abort(end),
            Poll::Pending => {
                self.meetings.joining.replace(Some(joining));
                self.meetings.next_join_step.set(Some(Instant::now() + Duration::from_millis(1)));
            }
        }
    }

    /// Parts from the neighbours that have finalized, and ends the job if one has died.
    fn watch_neighbours(&self) {
        let (peers, Ok(node)) = (self.process.connected_locals(), self.process.node()) else {
            return;
        };
        let next = (!peers.is_empty()).then(|| Instant::now() + WATCH_INTERVAL);
        self.meetings.next_watch.set(next);
        for peer in peers {
            let missing_since = node.missing_since(peer);
            if node.has_left(peer) {
                self.part_from(peer);
            } else if missing_since.is_some_and(|since| since.elapsed() > GRACE) {
                let rank = self.process.id_of(peer).rank;
                self.fail(
                    Error::other(format!("lost rank {rank} of a connected job"))
                        .because("its process ended before MPI_Comm_disconnect or MPI_Finalize"),
                );
            }
        }
    }

    /// Keeps an idle connection to `peer`, which does the same, if the death of its job would go unnoticed
    /// otherwise: a pml's own network need not report that, but a btl reports a lost connection.
    pub fn watch_distant(&self, peer: Peer) -> Result<()> {
        for btl in self.watchers_of(peer) {
            let open = || self.poll_until(|| btl.open_link(peer, 0));
            match btl.reach(peer).and_then(|()| open()) {
                Err(why) if why.is_declined() => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }

    /// The btls that [`Engine::watch_distant`] may use.
    fn watchers_of(&self, peer: Peer) -> Vec<BtlRef> {
        let is_needed = self.transports().network.is_some()
            && self.process.is_of_other_job(peer)
            && !self.process.is_on_this_node(peer);
        let btls = self.transports().all.iter().filter(|btl| {
            is_needed && btl.has(Abilities::NETWORK) && !btl.has(Abilities::MAY_STALL)
        });
        btls.map(|btl| btl.bare.clone()).collect()
    }

    /// Gives back what is held for a process of another job, whose end is then no error.
    pub fn part_from(&self, peer: Peer) {
        self.transports().network.iter().for_each(|network| network.driver.part_from(peer));
        self.btls_for(peer)
            .iter()
            .chain(&self.watchers_of(peer))
            .for_each(|btl| btl.part_from(peer));
        self.process.node().ok().inspect(|node| node.forget(peer));
    }

    /// For a process that finalizes, once all that it sent has left.
    pub fn leave_other_jobs(&self) {
        self.process.connected_locals().into_iter().for_each(|peer| self.part_from(peer));
        if let Ok(node) = self.process.node() {
            node.abandon_segments();
            node.announce_leaving();
        }
    }
}
