//! Seeded chance.

use mortise_sdk::{Context, Peer};

pub struct Dice {
    stream: Context,
    throws: u64,
}

impl Dice {
    /// Each transport of each rank has a sequence of its own.
    pub fn new(seed: u64, me: Peer, transport: &str) -> Self {
        Self { stream: Context(seed).derive(me.0.into()).derive_named(transport), throws: 0 }
    }

    /// A number from zero to `most`.
    pub fn up_to(&mut self, most: u64) -> u64 {
        self.throws += 1;
        self.stream.derive(self.throws).0 % most.saturating_add(1)
    }

    /// True in `percent` of all throws.
    pub fn hits(&mut self, percent: u64) -> bool {
        self.up_to(99) < percent
    }
}
