//! Ordered lists of processes, which groups and teams share.

#![forbid(unsafe_code)]

use std::rc::Rc;

use mortise_abi::Peer;

/// Distinct processes in an order. A regular list takes no memory, however long it is.
#[derive(Clone, Debug)]
pub(crate) enum PeerList {
    /// The step wraps round, so it can also go down.
    Range {
        first: u32,
        step: u32,
        len: u32,
    },
    List(Rc<[Peer]>),
}

impl PeerList {
    pub fn new(peers: Vec<Peer>) -> Self {
        let step_of = |pair: &[Peer]| pair[1].0.wrapping_sub(pair[0].0);
        let step = peers.get(..2).map_or(1, step_of);
        if peers.windows(2).all(|pair| step_of(pair) == step) {
            let first = peers.first().map_or(0, |peer| peer.0);
            return Self::Range { first, step, len: peers.len() as u32 };
        }
        Self::List(peers.into())
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Range { len, .. } => *len as usize,
            Self::List(peers) => peers.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, rank: u32) -> Option<Peer> {
        match self {
            Self::Range { first, step, len } => {
                (rank < *len).then(|| Peer(first.wrapping_add(step.wrapping_mul(rank))))
            }
            Self::List(peers) => peers.get(rank as usize).copied(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Peer> {
        (0..).map_while(|rank| self.get(rank))
    }

    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        match self {
            Self::Range { first, step, .. } => {
                let rank = peer.0.wrapping_sub(*first) as i32 / *step as i32;
                (self.get(rank as u32) == Some(peer)).then_some(rank as u32)
            }
            Self::List(peers) => peers.iter().position(|own| *own == peer).map(|at| at as u32),
        }
    }
}
