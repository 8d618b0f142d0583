//! Several modules of one btl in this thread, driven as a host would drive them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use mortise_abi::btl::{BtlRef, Client, Completion, Delivery, Event, Limits};
use mortise_abi::{Buffer, Peer};
use mortise_plugin::Result;
use mortise_runtime::local::Job;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::must;

/// Only there to turn a stall, or a lost wake-up, into a failure.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);

/// No transfer of the kit takes that many steps.
const MAX_SILENT_MOVES: u32 = 1 << 20;

/// A module, and the events that it has given.
pub struct Rank {
    /// `None` once the process has died.
    pub btl: Option<BtlRef>,
    pub frames: Vec<(Peer, Client, Vec<u8>)>,
    pub done: Vec<u64>,
}

pub struct Rig {
    pub ranks: Vec<Rank>,
    /// After so long without an event, the btl has stalled.
    pub(super) patience: Duration,
    reached: RefCell<HashSet<(usize, usize)>>,
    /// No doorbell can wake a rank, so its descriptor must.
    only_descriptors: bool,
    /// Polls that have moved since the last event.
    silent_moves: u32,
}

impl Rig {
    /// Modules that have only their descriptors to wake them.
    pub fn new(btls: impl IntoIterator<Item = BtlRef>) -> Self {
        let rank = |btl| Rank { btl: Some(btl), frames: Vec::new(), done: Vec::new() };
        let ranks = btls.into_iter().map(rank).collect();
        Self {
            ranks,
            patience: STALL_TIMEOUT,
            reached: RefCell::default(),
            only_descriptors: true,
            silent_moves: 0,
        }
    }

    /// The modules that join the ranks of `job`, which must not be stepped any more.
    pub(super) fn of_job(job: &Job, only_descriptors: bool) -> Result<Self> {
        let ranks = job.ranks();
        let mut btls = Vec::new();
        for (rank, runtime) in ranks.iter().enumerate() {
            let route = runtime.route_to(peer((rank + 1) % ranks.len()))?;
            let Limits { max_frame, fragment, .. } = route.limits;
            let is_valid = max_frame >= Limits::MIN_FRAME && fragment > 0;
            assert!(is_valid, "its limits are too small: {:?}", route.limits);
            btls.push(route.btl().clone());
        }
        let rig = Self { only_descriptors, ..Self::new(btls) };
        for (rank, runtime) in ranks.iter().enumerate() {
            let contacts = runtime.contacts().into_iter();
            rig.reached.borrow_mut().extend(contacts.map(|(peer, _)| (rank, peer.index())));
        }
        Ok(rig)
    }

    /// The btl of `from`, ready to send to `to`.
    pub fn btl(&self, from: usize, to: usize) -> BtlRef {
        let btl = self.ranks[from].btl.clone().expect("the rank is alive");
        if self.reached.borrow_mut().insert((from, to)) {
            must(btl.reach(peer(to)));
        }
        btl
    }

    /// The other ranks; in a rig of one, itself.
    pub(super) fn senders_to(&self, to: usize) -> Vec<usize> {
        (0..self.ranks.len()).filter(|&from| from != to || self.ranks.len() == 1).collect()
    }

    /// Polls one rank once, and says whether it moved.
    pub fn poll(&mut self, rank: usize) -> Result<bool> {
        let Rank { btl: Some(btl), frames, done } = &mut self.ranks[rank] else { return Ok(false) };
        let mut has_delivered = false;
        let mut keep = |event: Event| {
            has_delivered = true;
            Ok(match event {
                // Only some are taken, as by a pml whose receives have run out.
                Event::Frames(from, client, offered) => {
                    assert!(!offered.is_empty(), "it offered no frames");
                    let taken = &offered[..1 + frames.len() % offered.len()];
                    frames.extend(taken.iter().map(|frame| (from, client, frame.to_vec())));
                    taken.len()
                }
                Event::Done(ended) => {
                    done.push(ended.completion().token);
                    1
                }
            })
        };
        let has_moved = btl.poll(&mut Delivery::new(&mut keep))?;
        self.silent_moves =
            if has_delivered { 0 } else { self.silent_moves + u32::from(has_moved) };
        let is_true = if has_moved { self.silent_moves < MAX_SILENT_MOVES } else { !has_delivered };
        assert!(is_true, "`poll` must say whether it had an event, or a transfer came further");
        Ok(has_moved)
    }

    /// Runs `active` ranks, sleeping on their descriptors whenever they allow it.
    pub fn run(&mut self, active: &[usize], mut goal: impl FnMut(&Self) -> bool) -> Result<()> {
        let mut last_event = Instant::now();
        while !goal(self) {
            assert!(last_event.elapsed() < self.patience, "it has stalled: nothing more arrives");
            let mut moved = false;
            for &rank in active {
                moved |= self.poll(rank)?;
            }
            let btls = || active.iter().filter_map(|&rank| self.ranks[rank].btl.as_ref());
            if moved {
                last_event = Instant::now();
            } else if !goal(self) && btls().all(|btl| must(btl.may_sleep())) {
                let limit =
                    if self.only_descriptors { self.patience } else { Duration::from_millis(1) };
                let is_woken = wait_for_btls(btls(), limit);
                assert!(
                    is_woken || !self.only_descriptors,
                    "it let its host sleep, and did not wake it"
                );
            }
        }
        Ok(())
    }

    pub fn try_until(&mut self, goal: impl FnMut(&Self) -> bool) -> Result<()> {
        self.run(&(0..self.ranks.len()).collect::<Vec<_>>(), goal)
    }

    pub fn until(&mut self, goal: impl FnMut(&Self) -> bool) {
        must(self.try_until(goal));
    }

    /// Repeats a call until the btl accepts it.
    pub fn retry(&mut self, mut call: impl FnMut() -> Result<bool>) {
        let mut taken = false;
        self.until(|_| {
            taken = taken || must(call());
            taken
        });
    }

    /// Sends a frame, and checks that it is the next to arrive.
    pub fn deliver(&mut self, from: usize, to: usize, bytes: &[u8]) {
        let btl = self.btl(from, to);
        self.retry(|| btl.send_bytes(peer(to), Client::PML, bytes));
        self.until(|rig| !rig.ranks[to].frames.is_empty());
        let arrived = std::mem::take(&mut self.ranks[to].frames);
        assert!(
            arrived == [(peer(from), Client::PML, bytes.to_vec())],
            "a frame changed on its way"
        );
    }

    /// Checks that just these frames arrive. A last one follows them, so a loss needs no timeout.
    pub(super) fn expect(
        &mut self,
        from: usize,
        to: usize,
        frames: impl ExactSizeIterator<Item = (Client, Vec<u8>)>,
    ) {
        while (0..self.ranks.len()).filter(|&rank| must(self.poll(rank))).count() > 0 {}
        let (btl, last) = (self.btl(from, to), (peer(from), Client::PML, b"no more".to_vec()));
        self.retry(|| btl.send_bytes(peer(to), last.1, &last.2));
        self.until(|rig| {
            rig.ranks[to].frames.iter().rfind(|frame| frame.0 == last.0) == Some(&last)
        });
        let arrived: Vec<_> =
            self.ranks[to].frames.extract_if(.., |frame| frame.0 == last.0).collect();
        let (taken, came) = (frames.len(), arrived.len() - 1);
        assert!(
            taken == came,
            "it took {taken} frames from rank {from} for rank {to}, and {came} arrived"
        );
        for (index, (sent, (_, client, bytes))) in frames.zip(arrived).enumerate() {
            assert!(
                sent == (client, bytes),
                "frame {index} from rank {from} to rank {to} is not the one sent"
            );
        }
    }

    /// Waits for just these completions, each given as a rank and a token.
    pub(super) fn complete(&mut self, tokens: &[(usize, usize)]) {
        self.until(|rig| {
            rig.ranks.iter().map(|rank| rank.done.len()).sum::<usize>() >= tokens.len()
        });
        let mut reported = Vec::new();
        for (rank, Rank { done, .. }) in self.ranks.iter_mut().enumerate() {
            reported.extend(done.drain(..).map(|token| (rank, token as usize)));
        }
        let mut tokens = tokens.to_vec();
        tokens.sort_unstable();
        reported.sort_unstable();
        assert!(reported == tokens, "it reported other completions than those of its transfers");
    }
}

/// False if none of their descriptors became readable in time.
fn wait_for_btls<'a>(btls: impl Iterator<Item = &'a BtlRef>, limit: Duration) -> bool {
    // SAFETY: a btl keeps its descriptor open.
    let readable =
        |fd| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN);
    let mut all: Vec<_> = btls.filter_map(BtlRef::descriptor).map(readable).collect();
    poll(&mut all, Timespec::try_from(limit).ok().as_ref()) != Ok(0)
}

pub fn peer(rank: usize) -> Peer {
    Peer(rank as u32)
}

pub fn done(token: usize) -> Completion {
    Completion { client: Client::OSC, token: token as u64 }
}

pub fn whole(bytes: &mut [u8]) -> Buffer {
    Buffer::contiguous(bytes.as_mut_ptr(), bytes.len())
}

/// Bytes that differ with `seed`, and do not repeat at a power of two.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let period: Vec<_> = (0..len.min(251)).map(|index| (seed + index * 7) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}
