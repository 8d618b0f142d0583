//! What a process publishes for its peers.

use mortise_sdk::{Peer, SegmentId};

use crate::single_copy::Identity;

pub struct Card {
    pub segment: SegmentId,
    /// Its rank in its own job.
    pub rank: Peer,
    pub identity: Identity,
}

impl Card {
    pub fn to_bytes(&self) -> Vec<u8> {
        let Identity { pid, address, value } = self.identity;
        let words = [self.rank.0.into(), pid, address, value];
        self.segment.0.into_iter().chain(words.into_iter().flat_map(u64::to_le_bytes)).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (segment, rest) = bytes.split_first_chunk()?;
        let words: [[u8; 8]; 4] = rest.as_chunks().0.try_into().ok()?;
        let [rank, pid, address, value] = words.map(u64::from_le_bytes);
        Some(Self {
            segment: SegmentId(*segment),
            rank: Peer(rank.try_into().ok()?),
            identity: Identity { pid, address, value },
        })
    }
}
