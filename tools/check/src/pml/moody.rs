//! A btl that does only what it must: the shortest frames, "not now" at random, late completions.
//!
//! Invariant: all ranks share this process, and every copy is made before its completions are
//! posted. Until then the pml, by the btl contract, keeps its buffers and its registered memory
//! alive.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use fastrand::Rng;
use mortise_abi::btl::{
    Abilities, Btl, BtlRef, Client, Completion, Delivery, Done, Frame, Limits, Payload,
    Registration, Remote,
};
use mortise_abi::{Buffer, Peer};
use mortise_mca::Mca;
use mortise_plugin::{Error, Result};
use mortise_runtime::local::{Job, Plan};

pub enum Item {
    Frame(Vec<u8>),
    Done(Completion),
}

pub struct Network {
    /// For each rank, what it has not polled yet, and from whom.
    pub inboxes: Vec<VecDeque<(Peer, Item)>>,
    pub registrations: usize,
    named: HashMap<(Peer, u64), (Buffer, Completion)>,
    random: Rng,
}

pub type Shared = Rc<RefCell<Network>>;

struct Moody {
    me: Peer,
    abilities: Abilities,
    network: Shared,
}

pub fn job(ranks: usize, abilities: Abilities, mca: impl Into<Rc<Mca>>) -> Result<(Job, Shared)> {
    let network = Rc::new(RefCell::new(Network {
        inboxes: (0..ranks).map(|_| VecDeque::new()).collect(),
        registrations: 0,
        named: HashMap::new(),
        random: Rng::with_seed(0),
    }));
    let abilities = abilities | Abilities::SELF | Abilities::NODE;
    let btl = |me| BtlRef::new(Moody { me, abilities, network: network.clone() });
    let plan = Plan::new(mca, vec![0; ranks]);
    let job = Job::start(&Plan { btl: Some(Box::new(btl)), ..plan })?;
    Ok((job, network))
}

impl Moody {
    fn accepts_call(&self) -> bool {
        self.network.borrow_mut().random.usize(..3) > 0
    }

    fn post(&self, from: Peer, to: Peer, item: Item) {
        let is_too_long = matches!(&item, Item::Frame(frame) if frame.len() > Limits::MIN_FRAME);
        assert!(!is_too_long, "the btl was given a frame beyond its limit");
        self.network.borrow_mut().inboxes[to.index()].push_back((from, item));
    }
}

impl Btl for Moody {
    fn limits(&mut self) -> Limits {
        let (max_frame, fragment) = (Limits::MIN_FRAME, Limits::MIN_FRAME);
        Limits { abilities: self.abilities, max_frame, fragment, eager: 500 }
    }

    fn card(&mut self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&mut self, _: Peer) -> Result<()> {
        Ok(())
    }

    fn send(&mut self, peer: Peer, _: Client, header: &[u8], payload: &Payload) -> Result<bool> {
        let send = || self.post(self.me, peer, Item::Frame(payload.after(header)));
        Ok(self.accepts_call().then(send).is_some())
    }

    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        let Network { inboxes, random, .. } = &mut *self.network.borrow_mut();
        let inbox = &mut inboxes[self.me.index()];
        let taken = match inbox.front() {
            None => return Ok(false),
            Some(&(peer, Item::Done(done))) => {
                // SAFETY: its copy was made before it was posted.
                to.done(unsafe { Done::new(peer, done) }).map(|()| 1)?
            }
            Some(&(peer, Item::Frame(_))) => {
                let run = inbox.iter().take(random.usize(1..8)).map_while(|item| match item {
                    (from, Item::Frame(frame)) if *from == peer => Some(Frame::from(&frame[..])),
                    _ => None,
                });
                let offered: Vec<_> = run.collect();
                let taken = to.frames(peer, Client::PML, &offered)?;
                assert!(
                    (1..=offered.len()).contains(&taken),
                    "it took {taken} of {} frames",
                    offered.len()
                );
                taken
            }
        };
        inbox.drain(..taken);
        Ok(true)
    }

    unsafe fn receive_bulk(
        &mut self,
        _: Peer,
        name: u64,
        into: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        if !self.accepts_call() {
            return Ok(false);
        }
        assert!(self.network.borrow_mut().named.insert((self.me, name), (*into, done)).is_none());
        Ok(true)
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        data: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        if !self.accepts_call() {
            return Ok(false);
        }
        let (into, received) = self.network.borrow_mut().named.remove(&(peer, name)).unwrap();
        assert_eq!(into.len(), data.len());
        // SAFETY: both are alive until their completions.
        unsafe { data.copy_to(&into) };
        self.post(self.me, peer, Item::Done(received));
        self.post(peer, self.me, Item::Done(done));
        Ok(true)
    }

    /// Some keys are too long for a frame, and some memory cannot be registered.
    unsafe fn register(&mut self, _: *mut u8, len: usize) -> Result<Registration> {
        if !self.accepts_call() {
            return Err(Error::other("no memory can be pinned"));
        }
        self.network.borrow_mut().registrations += 1;
        Ok(Registration { id: 0, key: (0..len % 120).map(|byte| byte as u8).collect() })
    }

    fn deregister(&mut self, _: u64) -> Result<()> {
        self.network.borrow_mut().registrations -= 1;
        Ok(())
    }

    unsafe fn get(
        &mut self,
        into: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        assert!(key.iter().copied().eq(0..key.len() as u8));
        if remote.peer == Peer(0) {
            return Err(Error::declined("its memory is closed"));
        } else if !self.accepts_call() {
            return Ok(false);
        }
        // SAFETY: all ranks share this process, and the sender has registered the range.
        unsafe { into.write(0, remote.address as *const u8, into.len()) };
        self.post(remote.peer, self.me, Item::Done(done));
        Ok(true)
    }
}
