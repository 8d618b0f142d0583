//! Several modules of one btl in this thread, joined by real sockets on loopback.

use std::cell::RefCell;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mortise_abi::btl::{self, BtlRef, Client, Completion, Event, News};
use mortise_abi::pml::Receipt;
use mortise_abi::{
    Buffer, Doorbell, Host, HostServices, Peer, Reduction, RequestId, Route, Segment, SegmentId,
};
use mortise_mca::{Mca, Overrides};
use mortise_plugin::{Counter, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use {mortise_btl_ofi as _, mortise_btl_tcp as _};

/// Only there to turn a hang, or a lost wake-up, into a failure.
const PATIENCE: Duration = Duration::from_secs(30);

pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// What the hosts tell the modules. A test may change it.
#[derive(Default)]
pub struct Directory {
    pub cards: Vec<Vec<u8>>,
    /// What each rank takes to be the job's secret.
    pub secrets: Vec<&'static str>,
}

pub struct Rank {
    pub btl: Option<BtlRef>,
    pub frames: Vec<(Peer, Client, Vec<u8>)>,
    pub done: Vec<u64>,
    mca: Rc<Mca>,
}

impl Rank {
    pub fn counter(&self, name: &str) -> u64 {
        self.mca.counter(name, "").get()
    }
}

pub struct Rig {
    pub ranks: Vec<Rank>,
    pub directory: Rc<RefCell<Directory>>,
}

impl Rig {
    pub fn open(size: usize, settings: Settings<'_>) -> Result<Self> {
        let directory = Directory { cards: Vec::new(), secrets: vec!["secret"; size] };
        let mut rig = Self { ranks: Vec::new(), directory: Rc::new(directory.into()) };
        for me in (0..size as u32).map(Peer) {
            let (mca, directory) = (Rc::new(Mca::with_settings(settings)?), rig.directory.clone());
            let ranking = mca.rank::<btl::Framework>(&Overrides::default())?;
            let candidate = &ranking.candidates[0];
            let btl = candidate.open(&Host::new(RigHost { me, directory, mca: mca.clone() }))?;
            rig.directory.borrow_mut().cards.push(btl.card());
            rig.ranks.push(Rank { btl: Some(btl), frames: Vec::new(), done: Vec::new(), mca });
        }
        Ok(rig)
    }

    /// The btl of `from`, ready to send to `to`.
    pub fn btl(&self, from: usize, to: usize) -> BtlRef {
        let btl = self.ranks[from].btl.clone().unwrap();
        btl.reach(peer(to)).unwrap();
        btl
    }

    /// Polls one rank once, and says whether it had an event.
    pub fn poll(&mut self, rank: usize) -> Result<bool> {
        let (Rank { btl, frames, done, .. }, mut event) = (&mut self.ranks[rank], Event::BLANK);
        if !btl.as_ref().map_or(Ok(false), |btl| btl.poll(&mut event))? {
            return Ok(false);
        }
        // SAFETY: the btl has just made the event.
        match unsafe { event.news() } {
            News::Frame(bytes) => frames.push((event.peer(), event.client(), bytes.to_vec())),
            News::Done(token) => done.push(token),
        }
        Ok(true)
    }

    /// Runs `active` ranks as a host would, sleeping on their descriptors whenever they allow it.
    pub fn run(&mut self, active: &[usize], mut goal: impl FnMut(&Self) -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !goal(self) {
            let left = deadline.checked_duration_since(Instant::now()).expect("no end in time");
            let mut moved = false;
            for &rank in active {
                moved |= self.poll(rank)?;
            }
            let btls = || active.iter().filter_map(|&rank| self.ranks[rank].btl.as_ref());
            if !moved && !goal(self) && btls().all(|btl| btl.may_sleep().unwrap()) {
                // SAFETY: a btl keeps its descriptor open.
                let borrow =
                    |btl: &BtlRef| unsafe { BorrowedFd::borrow_raw(btl.descriptor().unwrap()) };
                let mut all: Vec<_> = btls()
                    .map(|btl| PollFd::from_borrowed_fd(borrow(btl), PollFlags::IN))
                    .collect();
                assert_ne!(
                    poll(&mut all, Some(&Timespec::try_from(left).unwrap())),
                    Ok(0),
                    "no wake-up"
                );
            }
        }
        Ok(())
    }

    pub fn try_until(&mut self, goal: impl FnMut(&Self) -> bool) -> Result<()> {
        self.run(&(0..self.ranks.len()).collect::<Vec<_>>(), goal)
    }

    pub fn until(&mut self, goal: impl FnMut(&Self) -> bool) {
        self.try_until(goal).unwrap();
    }

    /// Tries a call until it is taken.
    pub fn insist(&mut self, mut call: impl FnMut() -> Result<bool>) {
        let mut taken = false;
        self.until(|_| {
            taken = taken || call().unwrap();
            taken
        });
    }

    /// Sends a frame, and checks that it is the next to arrive.
    pub fn deliver(&mut self, from: usize, to: usize, bytes: &[u8]) {
        let btl = self.btl(from, to);
        self.insist(|| btl.send(peer(to), Client::PML, &[], bytes));
        self.until(|rig| !rig.ranks[to].frames.is_empty());
        assert_eq!(
            std::mem::take(&mut self.ranks[to].frames),
            [(peer(from), Client::PML, bytes.to_vec())]
        );
    }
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
    let period: Vec<_> = (0..251).map(|index| (seed + index * 7) as u8).collect();
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}

struct RigHost {
    me: Peer,
    directory: Rc<RefCell<Directory>>,
    mca: Rc<Mca>,
}

fn absent<T>() -> Result<T> {
    Err(Error::other("a network transport does not need this"))
}

impl HostServices for RigHost {
    fn me(&self) -> Peer {
        self.me
    }

    fn peer_count(&self) -> u32 {
        self.directory.borrow().secrets.len() as u32
    }

    fn node_of(&self, _: Peer) -> u32 {
        0
    }

    fn local_peers(&self) -> Vec<Peer> {
        (0..self.peer_count()).map(Peer).collect()
    }

    fn card(&self, peer: Peer) -> Result<Option<Vec<u8>>> {
        Ok(self.directory.borrow().cards.get(peer.index()).cloned())
    }

    fn secret(&self, _: Peer) -> Result<Vec<u8>> {
        Ok(self.directory.borrow().secrets[self.me.index()].into())
    }

    fn is_crowded(&self) -> bool {
        false
    }

    fn now(&self) -> u64 {
        0
    }

    fn counter(&self, name: &str, help: &str) -> Counter {
        self.mca.counter(name, help)
    }

    fn warn(&self, warning: &Error) {
        panic!("unexpected warning: {warning}");
    }

    fn create_segment(&self, _: usize, _: u32) -> Result<Segment> {
        absent()
    }

    fn attach_segment(&self, _: &SegmentId) -> Result<Segment> {
        absent()
    }

    fn doorbell(&self, _: Peer) -> Result<Doorbell> {
        absent()
    }

    fn wake(&self, _: Peer) {}

    fn route(&self, _: Peer) -> Result<Route> {
        absent()
    }

    fn complete(&self, _: RequestId, _: &Receipt) {}

    fn reduction(&self, _: &str, _: &str) -> Result<Reduction> {
        absent()
    }
}
