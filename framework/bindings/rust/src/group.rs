//! Groups.

#![forbid(unsafe_code)]

use std::fmt;

use mortise_runtime as rt;

use crate::Result;
use crate::library::{Guarded, Library, rank_number};

/// How two groups or two communicators compare, from the most alike to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Similarity {
    /// One communicator, or groups with the same members in the same order.
    Identical,
    /// Two communicators with identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Other members.
    Unequal,
}

impl Similarity {
    pub(crate) fn new(similarity: rt::Similarity) -> Self {
        match similarity {
            rt::Similarity::Identical => Self::Identical,
            rt::Similarity::Congruent => Self::Congruent,
            rt::Similarity::Similar => Self::Similar,
            rt::Similarity::Unequal => Self::Unequal,
        }
    }
}

/// An ordered set of processes. Working with groups needs no messages.
///
/// ```
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let evens = world.group().include((0..world.size()).step_by(2))?;
/// if let Some(comm) = world.create(&evens)? {
///     assert_eq!(comm.rank(), world.rank() / 2);
/// }
/// # Ok(()) }).unwrap();
/// ```
pub struct Group<'m>(pub(crate) Guarded<'m, rt::Group>);

impl<'m> Group<'m> {
    pub(crate) fn new(library: &'m Library, group: rt::Group) -> Self {
        Self(Guarded::new(library, group))
    }

    /// How many processes it has.
    pub fn len(&self) -> usize {
        self.0.with(rt::Group::len)
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        let me = self.0.library.with(rt::Runtime::me);
        self.0.with(|group| group.rank_of(me)).map(|rank| rank as usize)
    }

    /// The processes at `ranks`, in that order.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let ranks: Vec<_> = ranks.into_iter().map(rank_number).collect();
        Ok(Self::new(self.0.library, self.0.with(|group| group.include(&ranks))?))
    }

    /// All but the processes at `ranks`.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// These processes, and then those of `other` that are not among them.
    pub fn union(&self, other: &Group<'_>) -> Self {
        self.combine(other, rt::Group::union)
    }

    /// Those of these processes that are in `other`.
    pub fn intersection(&self, other: &Group<'_>) -> Self {
        self.combine(other, rt::Group::intersection)
    }

    /// Those of these processes that are not in `other`.
    pub fn difference(&self, other: &Group<'_>) -> Self {
        self.combine(other, rt::Group::difference)
    }

    /// The rank in `other` of the process that has `rank` here, if it is in both.
    pub fn translate(&self, rank: usize, other: &Group<'_>) -> Option<usize> {
        let there = |group: &rt::Group| other.0.inside().rank_of(group.get(rank.try_into().ok()?)?);
        self.0.with(there).map(|rank| rank as usize)
    }

    /// Compares members and order.
    pub fn compare(&self, other: &Group<'_>) -> Similarity {
        Similarity::new(self.0.with(|group| group.compare(other.0.inside())))
    }

    fn combine(&self, other: &Group<'_>, how: fn(&rt::Group, &rt::Group) -> rt::Group) -> Self {
        Self::new(self.0.library, self.0.with(|group| how(group, other.0.inside())))
    }
}

impl Clone for Group<'_> {
    fn clone(&self) -> Self {
        Self::new(self.0.library, self.0.with(rt::Group::clone))
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peers: Vec<_> = self.0.with(|group| group.iter().map(|peer| peer.0).collect());
        f.debug_tuple("Group").field(&peers).finish()
    }
}
