//! Seeded random input for the tests of the parsers.

use mortise_sdk::Context;

pub struct Random(Context);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Context(seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.derive(0);
        self.0.0 as usize % limit
    }

    /// `valid` with a byte changed, inserted or removed, or with its end cut off.
    pub fn damage(&mut self, valid: &[u8]) -> Vec<u8> {
        let (mut bytes, at) = (valid.to_vec(), self.below(valid.len()));
        match self.below(4) {
            0 => bytes[at] ^= 1 + self.below(255) as u8,
            1 => bytes.insert(at, self.below(256) as u8),
            2 => drop(bytes.remove(at)),
            _ => bytes.truncate(at),
        }
        bytes
    }
}
