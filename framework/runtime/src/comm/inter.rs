//! Joining two groups into an intercommunicator, and merging its two groups.

use mortise_abi::coll::{Operation, Root};
use mortise_abi::{Class, Context, Peer};
use mortise_datatype::Predefined;
use mortise_plugin::Result;

use super::{Comm, Use};
use crate::coll::{Arg, Collective};
use crate::{Data, Group, Type};

impl Comm {
    /// Joins this communicator's group to another. `bridge` is asked for only at rank `leader`: a
    /// communicator that holds both leaders, and the other leader's rank in it.
    pub fn connect(
        &self,
        leader: i32,
        bridge: impl FnOnce() -> Result<(Self, i32)>,
        tag: i32,
    ) -> Result<Self> {
        self.require_intra()?;
        let root =
            self.root(leader).map_err(|_| self.bad_rank(Class::RANK, "local_leader", leader))?;
        let link = self.is_root(root).then(|| Link::new(bridge()?, tag)).transpose()?;

        let ours = self.next_child();
        let mut heading = [ours.0, self.size().into()];
        self.trade(link.as_ref(), root, &heading.clone(), &mut heading)?;
        let [theirs, remote_size] = heading;
        let members: Vec<_> = self.group().iter().map(|peer| peer.0.into()).collect();
        let mut remote = vec![0; remote_size as usize];
        self.trade(link.as_ref(), root, &members, &mut remote)?;

        let remote = Group::from_peers(remote.into_iter().map(|peer| Peer(peer as u32)).collect());
        if let Some(peer) = remote.intersection(self.group()).get(0) {
            return Err(Class::COMM.error(format!("both groups hold world {peer}")));
        }
        let context = Context(ours.0.min(theirs)).derive(ours.0.max(theirs));
        self.sibling(context, self.group().clone(), Some(remote))
    }

    /// The leaders swap words, and each tells its group what it got.
    fn trade(
        &self,
        link: Option<&Link>,
        root: Root,
        ours: &[u64],
        theirs: &mut [u64],
    ) -> Result<()> {
        let word = Type::predefined(Predefined::Uint64);
        // SAFETY: both outlive the calls below, and `ours` is only read.
        let (ours, theirs) = unsafe {
            (
                Data::new(ours.as_ptr().cast_mut().cast(), ours.len(), &word)?,
                Data::new(theirs.as_mut_ptr().cast(), theirs.len(), &word)?,
            )
        };
        if let Some(&Link { ref comm, other, tag }) = link {
            comm.sendrecv((ours, other, tag), (Some(theirs), other, tag))?.result()?;
        }
        self.collective(
            &Collective::new(Operation::BCAST, Arg::Absent, Arg::One(theirs)).rooted(root),
        )
    }

    /// One communicator of both groups. A group that says `high` comes after one that does not.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let remote = self.remote_group();
        let remote = remote.ok_or_else(|| Class::COMM.error("intercomm has only one group"))?;
        let context = self.next_child();
        let [they_are_high] = self.allgather_words([i32::from(high)])?[0];
        let we_lead = (high, self.group().get(0)) < (they_are_high != 0, remote.get(0));
        let (first, second) = if we_lead { (self.group(), remote) } else { (remote, self.group()) };
        self.sibling(context, first.union(second), None)
    }
}

/// The two leaders' line, apart from the program's own messages on the bridge.
struct Link {
    comm: Comm,
    other: i32,
    tag: i32,
}

impl Link {
    fn new((bridge, other): (Comm, i32), tag: i32) -> Result<Self> {
        if bridge.targets().get(other as u32).is_none() {
            return Err(bridge.bad_rank(Class::RANK, "remote_leader", other));
        }
        let context = bridge.context().derive(Use::Leaders as u64);
        let comm = Comm::around(bridge.team().clone(), context, bridge.group().clone());
        Ok(Self { comm, other, tag })
    }
}
