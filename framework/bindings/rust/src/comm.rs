//! Communicators, and making one from another.

use std::fmt;

use mortise_mca::Verdict;
use mortise_runtime as rt;
use mortise_runtime::activity::Function;

use crate::library::{Guarded, Library, info_of, rank_number};
use crate::{Class, Group, Result, Similarity};

/// Ranks that communicate, apart from all other traffic. Dropping it frees it, and never waits.
///
/// Its collectives are those of [`Collectives`](crate::Collectives). All its ranks call a method
/// that makes another communicator, unless that says otherwise.
///
/// ```
/// # use mortise_mpi::prelude::*;
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let row = world.split(world.rank() / 4, 0)?;
/// let (next, previous) = ((row.rank() + 1) % row.size(), (row.rank() + row.size() - 1) % row.size());
/// let mut heard = [0];
/// row.send_receive((&[row.rank()], next, 0), (&mut heard, previous, 0))?;
/// assert_eq!(heard, [previous]);
/// # Ok(()) }).unwrap();
/// ```
pub struct Comm<'m> {
    pub(crate) raw: Guarded<'m, rt::Comm>,
    rank: usize,
    size: usize,
}

impl<'m> Comm<'m> {
    pub(crate) fn new(library: &'m Library, comm: rt::Comm) -> Self {
        let raw = Guarded::new(library, comm);
        let (rank, size) = raw.with(|comm| (comm.rank() as usize, comm.size() as usize));
        Self { raw, rank, size }
    }

    #[inline(always)]
    pub(crate) fn library(&self) -> &'m Library {
        self.raw.library
    }

    pub(crate) fn derive(
        &self,
        function: &'static Function,
        make: impl FnOnce(&rt::Comm) -> Result<rt::Comm>,
    ) -> Result<Self> {
        Ok(Self::new(self.library(), self.raw.call(function, make)?))
    }

    pub(crate) fn derive_some(
        &self,
        function: &'static Function,
        make: impl FnOnce(&rt::Comm) -> Result<Option<rt::Comm>>,
    ) -> Result<Option<Self>> {
        Ok(self.raw.call(function, make)?.map(|comm| Self::new(self.library(), comm)))
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks it has; of an intercommunicator, in the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Its processes; of an intercommunicator, the local ones.
    pub fn group(&self) -> Group<'m> {
        Group::new(self.library(), self.raw.with(|comm| comm.group().clone()))
    }

    /// The other group of an intercommunicator.
    pub fn remote_group(&self) -> Option<Group<'m>> {
        let group = self.raw.with(|comm| comm.remote_group().cloned());
        group.map(|group| Group::new(self.library(), group))
    }

    /// Compares groups and order.
    pub fn compare(&self, other: &Comm<'_>) -> Similarity {
        Similarity::new(self.raw.with(|comm| comm.compare(other.raw.inside())))
    }

    /// The same ranks and components, with traffic of its own. It waits for all ranks.
    ///
    /// # Panics
    /// If the other ranks are in another collective call.
    #[must_use]
    pub fn duplicate(&self) -> Self {
        self.derive(function!(Comm_dup), rt::Comm::dup).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A duplicate with its own coll components and parameters, which all ranks give alike.
    /// Communicators that are made from it inherit them.
    ///
    /// ```
    /// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> {
    /// let plain = mpi.world().duplicate_with(&[("coll", "basic")])?;
    /// assert_eq!(plain.coll_components(), ["basic"]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn duplicate_with(&self, settings: &[(&str, &str)]) -> Result<Self> {
        if let Some((name, _)) = settings.iter().find(|(name, _)| !name.starts_with("coll")) {
            return Err(Class::INFO_KEY
                .error(format!("`{name}` cannot be set for one communicator"))
                .help("only `coll` and its parameters can; `Builder::set` takes the others"));
        }
        let info = info_of(settings);
        self.derive(function!(Comm_dup_with_info), |comm| {
            comm.agree_on_hints(&info)?;
            let new = comm.dup_at_once();
            new.set_info(&info).map(|()| new)
        })
    }

    /// A communicator for each `colour`, in the order of `key`, and of rank where keys are equal.
    pub fn split(&self, colour: usize, key: i32) -> Result<Self> {
        self.split_some(Some(colour), key)?.ok_or_else(|| {
            Class::ARG.error(format!("no rank of the remote group has the colour {colour}"))
        })
    }

    /// As [`Comm::split`], but a rank without a colour gets no communicator.
    pub fn split_some(&self, colour: Option<usize>, key: i32) -> Result<Option<Self>> {
        if let Some(colour) = colour.filter(|colour| i32::try_from(*colour).is_err()) {
            return Err(Class::ARG.error(format!("colour is {colour}, but must be below 2^31")));
        }
        self.derive_some(function!(Comm_split), |comm| {
            comm.split(colour.map(|colour| colour as u32), key)
        })
    }

    /// The ranks that share this one's node.
    pub fn split_by_node(&self) -> Result<Self> {
        self.derive(function!(Comm_split_type), |comm| {
            comm.require_intra()?;
            Ok(comm.split_by_resource(Some(rt::Resource::NODE), 0)?.expect("this rank takes part"))
        })
    }

    /// A communicator for the members of `group`.
    pub fn create(&self, group: &Group<'_>) -> Result<Option<Self>> {
        self.derive_some(function!(Comm_create), |comm| comm.create(group.0.inside()))
    }

    /// As [`Comm::create`], but only the members call it, all with the same `tag`.
    pub fn create_among(&self, group: &Group<'_>, tag: i32) -> Result<Option<Self>> {
        self.derive_some(function!(Comm_create_group), |comm| {
            comm.create_group(group.0.inside(), tag)
        })
    }

    /// An intercommunicator to another group. Each group has a `leader`, and in `bridge` the other
    /// group's has the rank `remote_leader`.
    pub fn create_inter(
        &self,
        leader: usize,
        bridge: &Comm<'_>,
        remote_leader: usize,
        tag: i32,
    ) -> Result<Self> {
        let link = || Ok((bridge.raw.inside().clone(), rank_number(remote_leader)));
        self.derive(function!(Intercomm_create), |comm| {
            comm.connect(rank_number(leader), link, tag)
        })
    }

    /// One communicator of an intercommunicator's groups. The one that says `high` comes second.
    pub fn merge(&self, high: bool) -> Result<Self> {
        self.derive(function!(Intercomm_merge), |comm| comm.merge(high))
    }

    /// The coll components that serve it, by falling priority.
    pub fn coll_components(&self) -> Vec<String> {
        let bids = self.raw.with(rt::Comm::coll_record).bids.into_iter();
        bids.filter(|bid| bid.verdict == Verdict::Chosen).map(|bid| bid.name).collect()
    }

    /// The btl that reaches `rank`.
    pub fn transport_to(&self, rank: usize) -> Result<String> {
        self.library().with(|runtime| runtime.transport_to(self.peer(rank)?))
    }

    /// The component that carries messages to `rank`: that btl, as `btl/NAME`, or a pml with a network
    /// of its own, as `pml/NAME`.
    pub fn carrier_to(&self, rank: usize) -> Result<String> {
        self.library().with(|runtime| runtime.carrier_to(self.peer(rank)?))
    }

    /// The smallest part of the machine that holds both this rank and `rank`.
    pub fn distance_to(&self, rank: usize) -> Result<crate::Distance> {
        self.library().with(|runtime| runtime.hardware_distance_to(self.peer(rank)?))
    }

    /// Call it under the lock.
    fn peer(&self, rank: usize) -> Result<mortise_runtime::Peer> {
        let peer = self.raw.inside().targets().get(rank_number(rank) as u32);
        peer.ok_or_else(|| Class::RANK.error(format!("the communicator has no rank {rank}")))
    }
}

impl fmt::Debug for Comm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank).field("size", &self.size).finish()
    }
}
