//! Joining two groups into an intercommunicator, and merging its two groups.
//!
//! The two leaders swap a header over some [`LeaderLink`], and each tells its group. If the members are
//! not known to be all of one job, the leaders then swap every member's address too.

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
use crate::process::remote_peers::PeerAddress;
use crate::progress::request::Record;

/// How two leaders talk.
pub(crate) trait LeaderLink {
    /// Gives the other leader `ours`, and takes what it gives.
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>>;

    /// The other leader, if this process knows it already.
    fn other(&self) -> Option<Peer> {
        None
    }
}

#[derive(Serialize, Deserialize)]
struct GroupHeader {
    context: u64,
    /// Their ranks in their job, if all of them and the other leader are of that one.
    members: Option<Vec<u32>>,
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
        engine.meet(&[])?;
        let (context, mut link) = (self.next_child().0, self.is_root(root).then(open));
        let is_of_one_job = self.remote_peers().next().is_none();
        let other = link.as_ref().and_then(|link| link.as_ref().ok()?.other());
        let stays_within = is_of_one_job && other.is_some_and(|it| !process.is_of_other_job(it));
        let members = stays_within.then(|| self.group().iter().map(|peer| peer.0).collect());
        let ours = GroupHeader { context, members, settings: agreement::between_jobs(engine) };
        let mut swap = |said: Vec<u8>| {
            let swap = |link: &mut Result<L>| link.as_mut().map_err(|e| e.clone())?.swap(&said);
            self.share_outcome(root, link.as_mut().map(swap))
        };

        let theirs: GroupHeader = decode(&swap(encode(&ours))?)?;
        let remote = if let Some(ranks) = theirs.members.filter(|_| is_of_one_job) {
            ranks.into_iter().map(Peer).collect()
        } else {
            agreement::compare_jobs(ours.settings, theirs.settings)?;
            let ours = self.gather_addresses();
            let said = ours.as_ref().map_err(Error::summary);
            let theirs: Result<Vec<Vec<u8>>, String> = decode(&swap(encode(&said))?)?;
            let refusal = |cause| Error::other("the other group cannot connect").because(cause);
            self.add_remote_peers(&ours?, &theirs.map_err(refusal)?)?
        };

        let remote = Group::from_peers(remote);
        if let Some(peer) = remote.intersection(self.group()).get(0) {
            return Err(Class::COMM.error(format!("both groups hold world {peer}")));
        }
        self.meet_other_group(&remote)?;
        let (ours, theirs) = (ours.context, theirs.context);
        let context = Context(ours.min(theirs)).derive(ours.max(theirs));
        let new = self.sibling(context, self.group().clone(), Some(remote))?;
        new.synchronize()?;
        self.settle(new)
    }

    /// Has every rank open the btls that can reach other jobs, and gathers their addresses.
    fn gather_addresses(&self) -> Result<Vec<Vec<u8>>> {
        let (engine, process) = (self.engine(), &self.engine().process);
        let introduce = || {
            engine.join()?;
            process.job_id()?;
            let opener = &engine.opened().opener;
            opener.borrow_mut().serve_other_machines()?;
            opener.borrow_mut().open(engine, None)?;
            if let Ok(node) = process.node() {
                node.listen()?;
                if process.locals.len() == 1 {
                    node.shares_memory.set(opener.borrow().shares_memory());
                }
            }
            engine.use_transports()?;
            let has_network = opener.borrow().covers(&[Abilities::NETWORK])
                || engine.transports().network.is_some();
            let (me, node, card) = (process.me(), process.node_name()?, engine.card()?.encode());
            Ok(PeerAddress {
                id: process.id_of(me),
                node,
                has_network,
                card,
                secret: process.secret(me)?,
            })
        };
        self.allgather_bytes(&encode(&self.agree(introduce())?))
    }

    /// The peers that have `theirs` for their addresses.
    fn add_remote_peers(&self, ours: &[Vec<u8>], theirs: &[Vec<u8>]) -> Result<Vec<Peer>> {
        let process = &self.engine().process;
        let all = ours.iter().chain(theirs).map(|bytes| decode(bytes));
        let mut all: Vec<PeerAddress> = all.collect::<Result<_>>()?;
        if all.iter().any(|it| it.node != all[0].node) && !all.iter().all(|it| it.has_network) {
            return Err(Error::other("no btl component can reach the other job's nodes")
                .help("allow one for networks in `btl`, in both jobs"));
        }
        let add = |other: PeerAddress| match other.id.job == process.job_id()? {
            true => process.peer_with(other.id).ok_or_else(garbled),
            false => process.remote_peers.borrow_mut().add(process.size(), other),
        };
        all.drain(ours.len()..).map(add).collect()
    }

    /// Makes sure that the members of `remote`, which do the same, can be reached.
    fn meet_other_group(&self, remote: &Group) -> Result<()> {
        let (engine, process) = (self.engine(), &self.engine().process);
        let is_near = |peer: &Peer| process.is_on_this_node(*peer);
        engine
            .meet(&self.group().iter().chain(remote.iter()).filter(is_near).collect::<Vec<_>>())?;
        for peer in remote.iter().filter(|peer| process.is_of_other_job(*peer)) {
            let btls = engine.btls_for(peer);
            // It may be one that this process has disconnected from.
            btls.iter().try_for_each(|btl| btl.reach(peer))?;
            // By the time that its message is read, it may have ended and freed its memory.
            if btls.is_empty() && is_near(&peer) && engine.transports().network.is_none() {
                engine.route(peer)?;
            }
        }
        // One process of the other group is enough, since a job's processes die together.
        let partner = self.group().iter().zip(remote.iter()).find(|(own, _)| *own == process.me());
        partner.map_or(Ok(()), |(_, peer)| engine.watch_distant(peer))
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
        new.synchronize()?;
        self.settle(new)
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
        unheld.into_iter().for_each(|peer| engine.part_from(peer));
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

    fn other(&self) -> Option<Peer> {
        self.comm.targets().get(self.other as u32)
    }
}
