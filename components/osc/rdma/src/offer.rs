//! What ranks tell each other so that a btl can reach their windows.

#![forbid(unsafe_code)]

use mortise_sdk::btl::Abilities;
use mortise_sdk::{Context, Route};

/// What a rank published: where its window is, and the keys to it from its node and from others.
#[derive(Default)]
pub struct Offer {
    pub base: u64,
    pub takes_atomics: bool,
    pub keys: [(u64, Vec<u8>); 2],
}

impl Offer {
    /// Any key. Where atomics serve, both are of one btl.
    pub fn key(&self) -> Option<&[u8]> {
        self.keys.iter().find(|(kind, _)| *kind != 0).map(|(_, key)| &key[..])
    }

    pub fn encode(&self) -> Vec<u8> {
        let [(near_kind, near), (far_kind, far)] = &self.keys;
        let words =
            [self.base, self.takes_atomics.into(), *near_kind, *far_kind, near.len() as u64];
        [words.map(u64::to_le_bytes).as_flattened(), near, far].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (words, keys) = bytes.split_first_chunk::<40>()?;
        let [base, atomics, near_kind, far_kind, near_len] =
            std::array::from_fn(|index| u64::from_le_bytes(words.as_chunks().0[index]));
        let (near, far) = keys.split_at_checked(near_len as usize)?;
        Some(Self {
            base,
            takes_atomics: atomics != 0,
            keys: [(near_kind, near.to_vec()), (far_kind, far.to_vec())],
        })
    }
}

/// Tells btls apart, so that a key goes only to the kind that made it. It is never zero.
pub fn kind_of(route: &Route) -> u64 {
    let limits = route.limits;
    let abilities =
        [Abilities::SHARED_MEMORY, Abilities::NETWORK, Abilities::ATOMICS, Abilities::COSTLY_POLL];
    let labels = abilities.map(|ability| u64::from(limits.abilities.has(ability)));
    let hash = labels.into_iter().fold(Context(limits.max_frame as u64), Context::derive);
    hash.0 | 1
}
