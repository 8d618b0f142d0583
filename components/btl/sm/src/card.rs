//! What a process publishes for its peers.

use mortise_ring::single_copy::Identity;
use mortise_sdk::{Context, Host, SegmentId};

pub struct Card {
    pub segment: SegmentId,
    /// How many ranks its job has on the node, which decides its layout.
    pub ranks: usize,
    /// A hash of the parameters that both ends must have in common.
    pub settings: u64,
    /// See [`job_of`].
    pub job: u64,
    pub identity: Identity,
}

/// A hash of the job's name.
pub fn job_of(host: &Host) -> u64 {
    Context(0).derive_named(&host.job_name()).0
}

impl Card {
    pub fn to_bytes(&self) -> Vec<u8> {
        let [pid, address, value] = self.identity.to_words();
        let words = [self.ranks as u64, self.settings, self.job, pid, address, value];
        self.segment.0.into_iter().chain(words.into_iter().flat_map(u64::to_le_bytes)).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (segment, rest) = bytes.split_first_chunk()?;
        let words: [[u8; 8]; 6] = rest.as_chunks().0.try_into().ok()?;
        let [ranks, settings, job, pid, address, value] = words.map(u64::from_le_bytes);
        Some(Self {
            segment: SegmentId(*segment),
            ranks: ranks.try_into().ok()?,
            settings,
            job,
            identity: Identity::from_words([pid, address, value]),
        })
    }
}
