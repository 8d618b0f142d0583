//! Joining two groups into an intercommunicator, and merging its two groups.
//!
//! The two leaders swap a header over some [`LeaderLink`], and each tells its group. If the members are
//! not all of one job, the leaders then swap every member's address too.

use std::collections::BTreeSet;

use mortise_abi::btl::Abilities;
use mortise_abi::coll::Root;
use mortise_abi::{Class, Context, Peer};
use mortise_plugin::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::objects::comm::{Communicators, Use};
use crate::objects::{Comm, Group};
use crate::operations::agreement;
use crate::operations::coll::Collective;
use crate::process::remote_peers::{PeerAddress, ProcessId};
use crate::progress::request::Record;

/// How two leaders talk.
pub(crate) trait LeaderLink {
    /// Gives the other leader `ours`, and takes what it gives.
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>>;
}

#[derive(Serialize, Deserialize)]
struct GroupHeader {
    context: u64,
    members: Vec<ProcessId>,
    /// The settings without which two jobs would choose different algorithms.
    settings: Vec<(String, String)>,
}

impl Comm {
    /// Joins this communicator's group to another. `bridge` is asked for only at rank `leader`: a
    /// communicator that holds both leaders, and the other leader's rank in it.
    pub fn connect(
        &self,
        leader: i32,
        bridge: impl FnOnce() -> Result<(Self, i32)>,
        tag: i32,
    ) -> Result<Self> {
        self.connect_by(self.leader("local_leader", leader)?, || Leaders::new(bridge()?, tag))
    }

    /// The rank that `argument` names to speak for this group.
    pub(crate) fn leader(&self, argument: &str, rank: i32) -> Result<Root> {
        self.require_intra()?;
        self.root(rank).map_err(|_| self.bad_rank(Class::RANK, argument, rank))
    }

    /// Joins this group to the one at the other end of the link that `root` opens. If that fails,
    /// it fails on all ranks.
    pub(crate) fn connect_by<L: LeaderLink>(
        &self,
        root: Root,
        open: impl FnOnce() -> Result<L>,
    ) -> Result<Self> {
        self.require_intra()?;
        let (engine, process) = (self.engine(), &self.engine().process);
        engine.join()?;
        let job = process.job_id()?;
        let ours = GroupHeader {
            context: self.next_child().0,
            members: self.group().iter().map(|peer| process.id_of(peer)).collect(),
            settings: agreement::between_jobs(engine),
        };
        let mut link = self.is_root(root).then(open);
        let mut swap = |said: Vec<u8>| {
            let swap = |link: &mut Result<L>| link.as_mut().map_err(|e| e.clone())?.swap(&said);
            self.share_outcome(root, link.as_mut().map(swap))
        };

        let theirs: GroupHeader = decode(&swap(encode(&ours))?)?;
        if ours.members.iter().chain(&theirs.members).any(|id| id.job != job) {
            agreement::compare_jobs(ours.settings, theirs.settings)?;
            let ours = self.gather_addresses();
            let said = ours.as_ref().map_err(Error::summary);
            let theirs: Result<Vec<Vec<u8>>, String> = decode(&swap(encode(&said))?)?;
            ours?;
            let refusal = |cause| Error::other("the other group cannot connect").because(cause);
            theirs
                .map_err(refusal)?
                .iter()
                .try_for_each(|bytes| self.add_remote_peer(decode(bytes)?))?;
        }

        let peer = |id: &ProcessId| process.peer_with(*id).ok_or_else(garbled);
        let remote = Group::from_peers(theirs.members.iter().map(peer).collect::<Result<_>>()?);
        if let Some(peer) = remote.intersection(self.group()).get(0) {
            return Err(Class::COMM.error(format!("both groups hold world {peer}")));
        }
        let (ours, theirs) = (ours.context, theirs.context);
        let context = Context(ours.min(theirs)).derive(ours.max(theirs));
        let new = self.sibling(context, self.group().clone(), Some(remote))?;
        new.synchronize().map(|()| new)
    }

    /// Has every rank open a btl that can reach other jobs, and gathers their addresses.
    fn gather_addresses(&self) -> Result<Vec<Vec<u8>>> {
        let (engine, process) = (self.engine(), &self.engine().process);
        let introduce = || {
            let opener = &engine.opened().opener;
            if !opener.borrow().covers(&[Abilities::NETWORK]) {
                opener.borrow_mut().open(engine, Some(&[Abilities::NETWORK]))?;
                if !opener.borrow().covers(&[Abilities::NETWORK]) {
                    return Err(Error::other("no btl component can reach another job")
                        .help("allow one for networks in `btl`, even if both jobs share a node"));
                }
                engine.use_transports(engine.transports().node_shares_memory)?;
            }
            let (me, card) = (process.me(), opener.borrow().card().encode());
            let (id, node) = (process.id_of(me), process.node_of(me));
            Ok(PeerAddress { id, node, card, secret: process.secret(me)? })
        };
        self.allgather_bytes(&encode(&self.agree(introduce())?))
    }

    fn add_remote_peer(&self, other: PeerAddress) -> Result<()> {
        let (engine, process) = (self.engine(), &self.engine().process);
        if other.id.job == process.job_id()? {
            return Ok(());
        }
        let peer = process.remote_peers.borrow_mut().add(process.size(), other)?;
        // It may be one that this process has disconnected from.
        engine.transports().in_use_for(peer).map_or(Ok(()), |btl| btl.reach(peer))
    }

    /// One communicator of both groups. A group that says `high` comes after one that does not.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let remote = self.remote_group();
        let remote = remote.ok_or_else(|| Class::COMM.error("intercomm has only one group"))?;
        let context = self.next_child();
        let [they_are_high] = self.allgather_words([i32::from(high)])?[0];
        let head = |group: &Group| group.get(0).map(|peer| self.engine().process.id_of(peer));
        let we_lead = (high, head(self.group())) < (they_are_high != 0, head(remote));
        let (first, second) = if we_lead { (self.group(), remote) } else { (remote, self.group()) };
        let new = self.sibling(context, first.union(second), None)?;
        new.synchronize().map(|()| new)
    }

    fn remote_peers(&self) -> impl Iterator<Item = Peer> {
        self.members().filter(|peer| self.engine().process.is_of_other_job(*peer))
    }

    /// Waits for its communication to end on all ranks. After that, the end of another job's process
    /// is no error here, unless some other communicator holds it.
    pub fn disconnect(&self) -> Result<()> {
        let engine = self.engine();
        let is_on_it = |record: &&Record| {
            record.owner().and_then(Self::from_owner).is_some_and(|it| it.is(self))
        };
        for record in engine.requests.in_use().filter(is_on_it) {
            engine.wait_until(|| !(record.is_active.get() && is_on_it(&record)));
        }
        self.on_errand("MPI_Comm_disconnect", || self.collective(&Collective::barrier()))?;
        self.disconnected().set(true);
        let mut unheld: BTreeSet<_> = self.remote_peers().collect();
        for other in engine.state::<Communicators>().alive() {
            if !other.disconnected().get() && !unheld.is_empty() {
                for peer in other.remote_peers() {
                    unheld.remove(&peer);
                }
            }
        }
        for peer in unheld {
            engine.transports().in_use_for(peer).inspect(|btl| btl.part_from(peer));
        }
        Ok(())
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("a vector never fills up")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| garbled())
}

fn garbled() -> Error {
    Error::other("cannot understand the other group").help("both must run the same Mortise")
}

/// A link through a communicator, apart from the program's own messages on it.
pub(crate) struct Leaders {
    comm: Comm,
    other: i32,
    tag: i32,
}

impl Leaders {
    pub fn new((bridge, other): (Comm, i32), tag: i32) -> Result<Self> {
        if bridge.targets().get(other as u32).is_none() {
            return Err(bridge.bad_rank(Class::RANK, "remote_leader", other));
        }
        let context = bridge.context().derive(Use::Leaders as u64);
        let comm = Comm::around(
            bridge.team().clone(),
            context,
            bridge.group().clone(),
            bridge.remote_group().cloned(),
        );
        Ok(Self { comm, other, tag })
    }

    fn exchange(&self, ours: &[u8], theirs: &mut [u8]) -> Result<()> {
        self.comm.swap_slices(ours, theirs, self.other, self.tag)
    }
}

impl LeaderLink for Leaders {
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>> {
        let mut len = [0; 8];
        self.exchange(&(ours.len() as u64).to_le_bytes(), &mut len)?;
        let mut theirs = vec![0; u64::from_le_bytes(len) as usize];
        self.exchange(ours, &mut theirs).map(|()| theirs)
    }
}
