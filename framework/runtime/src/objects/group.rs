//! Ordered sets of processes.

#![forbid(unsafe_code)]

use mortise_abi::{Class, Peer};
use mortise_plugin::Result;

use crate::objects::Session;
use crate::process::peer_list::PeerList;
use crate::progress::word_hash::{WordMap, WordSet};

/// A list can be scanned this often in the time that indexing it takes.
const SCANS: usize = 16;

/// An ordered set of processes. A regular one takes no memory, however large it is.
#[derive(Clone, Debug)]
pub struct Group {
    members: PeerList,
    session: Option<Session>,
}

/// How two groups or communicators compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    Identical,
    /// Two communicators with identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

impl Group {
    /// The group of nobody.
    pub const EMPTY: Self = Self::first(0);

    const fn of(members: PeerList) -> Self {
        Self { members, session: None }
    }

    /// The first `len` peers.
    pub const fn first(len: u32) -> Self {
        Self::of(PeerList::Range { first: 0, step: 1, len })
    }

    /// The group of `peers`, which are distinct.
    pub fn from_peers(peers: Vec<Peer>) -> Self {
        Self::of(PeerList::new(peers))
    }

    #[inline(always)]
    pub(crate) fn peers(&self) -> &PeerList {
        &self.members
    }

    /// The session that it stems from; `None` in the world model.
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    #[must_use]
    pub(crate) fn in_session(self, session: Option<&Session>) -> Self {
        Self { session: session.cloned(), ..self }
    }

    /// The group of `peers`, in this one's session.
    pub(crate) fn derive(&self, peers: Vec<Peer>) -> Self {
        Self::from_peers(peers).in_session(self.session())
    }

    /// How many processes it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The process that has `rank`.
    #[inline]
    pub fn get(&self, rank: u32) -> Option<Peer> {
        self.members.get(rank)
    }

    /// Its processes, by rank.
    pub fn iter(&self) -> impl Iterator<Item = Peer> {
        self.members.iter()
    }

    /// The rank of `peer`.
    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        self.members.rank_of(peer)
    }

    /// The process at `ranks[index]`, for an argument of that name.
    fn member(&self, index: usize, rank: i32) -> Result<Peer> {
        self.get(rank as u32).ok_or_else(|| {
            let len = self.len();
            Class::RANK.error(format!("ranks[{index}] is {rank}, but the group has {len} ranks"))
        })
    }

    /// The processes at `ranks`, in that order.
    pub fn include(&self, ranks: &[i32]) -> Result<Self> {
        // Most lists ascend, and so name nobody twice.
        if !ranks.is_sorted_by(|earlier, later| earlier < later) {
            let mut seen = WordSet::with_capacity_and_hasher(ranks.len(), Default::default());
            if let Some(index) = ranks.iter().position(|rank| !seen.insert(*rank)) {
                let twice = format!("ranks[{index}] is {}, which is named twice", ranks[index]);
                return Err(Class::RANK.error(twice));
            }
        }
        let mut peers = Vec::with_capacity(ranks.len());
        for (index, &rank) in ranks.iter().enumerate() {
            peers.push(self.member(index, rank)?);
        }
        Ok(self.derive(peers))
    }

    /// All but the processes at `ranks`.
    pub fn exclude(&self, ranks: &[i32]) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The ranks that (first, last, stride) triples stand for.
    pub fn expand(&self, ranges: &[[i32; 3]]) -> Result<Vec<i32>> {
        let mut ranks = Vec::new();
        for (index, &[first, last, stride]) in ranges.iter().enumerate() {
            let wrong = |class: Class, why: &str| {
                class.error(format!("ranges[{index}] is ({first}, {last}, {stride}), {why}"))
            };
            let [first, last, stride] = [first, last, stride].map(i64::from);
            if stride == 0 || (last - first).signum() == -stride.signum() {
                return Err(wrong(Class::ARG, "whose stride does not lead from first to last"));
            }
            let steps = (last - first) / stride;
            if [first, first + steps * stride]
                .iter()
                .any(|end| !(0..self.len() as i64).contains(end))
            {
                return Err(wrong(Class::RANK, &format!("but the group has {} ranks", self.len())));
            }
            ranks.extend((0..=steps).map(|step| (first + step * stride) as i32));
        }
        Ok(ranks)
    }

    /// This group, and then those of `other` that it lacks.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let all = self.iter().chain(other.difference(self).iter()).collect();
        Self::from_peers(all).in_session(self.session().or(other.session()))
    }

    /// Those of this group that are in `other`.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.sift(other, true)
    }

    /// Those of this group that are not in `other`.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.sift(other, false)
    }

    fn sift(&self, other: &Self, keep_common: bool) -> Self {
        let rank_of = other.rank_finder(self.len());
        self.derive(self.iter().filter(|peer| rank_of(*peer).is_some() == keep_common).collect())
    }

    /// [`Group::rank_of`], for so many searches.
    pub(crate) fn rank_finder(&self, searches: usize) -> impl Fn(Peer) -> Option<u32> {
        let index: WordMap<Peer, u32> = match self.members {
            PeerList::List(_) if searches > SCANS => self.iter().zip(0..).collect(),
            _ => WordMap::default(),
        };
        move |peer| if index.is_empty() { self.rank_of(peer) } else { index.get(&peer).copied() }
    }

    /// For each of `ranks`, the same process's rank in `other`. `PROC_NULL` stays as it is.
    pub fn translate(&self, ranks: &[i32], other: &Self) -> Result<Vec<Option<i32>>> {
        let rank_of = other.rank_finder(ranks.len());
        let find = |peer| rank_of(peer).map(|rank| rank as i32);
        let mut translated = Vec::with_capacity(ranks.len());
        for (index, &rank) in ranks.iter().enumerate() {
            let is_null = rank == crate::PROC_NULL;
            translated.push(if is_null { Some(rank) } else { find(self.member(index, rank)?) });
        }
        Ok(translated)
    }

    /// Compares members and order.
    pub fn compare(&self, other: &Self) -> Similarity {
        if self.iter().eq(other.iter()) {
            Similarity::Identical
        } else if self.len() == other.len() && self.difference(other).is_empty() {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peers(group: &Group) -> Vec<u32> {
        group.iter().map(|peer| peer.0).collect()
    }

    #[test]
    fn regular_and_irregular_groups_answer_alike() {
        let world = Group::first(10);
        for ranks in [&[8, 5, 2][..], &[1, 3, 5], &[4], &[7, 0, 9], &[]] {
            let group = world.include(ranks).unwrap();
            for peer in 0..12 {
                let expected = ranks.iter().position(|rank| *rank == peer as i32);
                assert_eq!(group.rank_of(Peer(peer)).map(|rank| rank as usize), expected);
            }
        }
    }

    #[test]
    fn set_operations_keep_the_order_of_the_first() {
        let world = Group::first(6);
        let (a, b) = (world.include(&[4, 0, 2]).unwrap(), world.include(&[2, 5, 4]).unwrap());
        assert_eq!(peers(&a.union(&b)), [4, 0, 2, 5]);
        assert_eq!(peers(&a.intersection(&b)), [4, 2]);
        assert_eq!(peers(&a.difference(&b)), [0]);
        assert_eq!(a.translate(&[0, 1, 2], &b).unwrap(), [Some(2), None, Some(0)]);
        assert_eq!(world.expand(&[[5, 0, -2], [0, 0, 3]]).unwrap(), [5, 3, 1, 0]);
        assert_eq!(Class::of(&world.include(&[1, 1]).unwrap_err()), Class::RANK);
    }
}
