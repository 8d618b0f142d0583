//! When a sender may leave out the handshake, since its receiver keeps choosing the pipeline.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use super::way::size_of_transfer;

/// Pulls in a row through the pipeline. That is more than a receiver needs to try the other ways.
const TRUSTED: u8 = 16;

/// Eager messages between two that let the receiver choose again.
const UNASKED: u8 = 31;

/// By size: the pulls of a streak, and beyond [`TRUSTED`] the eager messages since the last.
#[derive(Default)]
pub struct Streaks(BTreeMap<u8, u8>);

impl Streaks {
    pub fn note_pipeline(&mut self, len: usize) {
        let streak = self.0.entry(size_of_transfer(len)).or_default();
        *streak = TRUSTED.min(*streak + 1);
    }

    pub fn note_direct_copy(&mut self) {
        self.0.clear();
    }

    /// Whether the next message of `len` bytes goes eagerly.
    pub fn take_turn(&mut self, len: usize) -> bool {
        let streak = self.0.get_mut(&size_of_transfer(len));
        let trusted = streak.filter(|streak| (TRUSTED..TRUSTED + UNASKED).contains(streak));
        trusted.map(|streak| *streak += 1).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of so many messages go eagerly, to a receiver that always takes the pipeline.
    fn eager_among(streaks: &mut Streaks, messages: usize, len: usize) -> usize {
        let mut send = |_: &usize| streaks.take_turn(len) || (streaks.note_pipeline(len), false).1;
        (0..messages).filter(&mut send).count()
    }

    #[test]
    fn the_receiver_is_asked_at_first_then_now_and_then_and_again_after_a_direct_copy() {
        let streaks = &mut Streaks::default();
        assert_eq!(eager_among(streaks, 16, 100_000), 0);
        assert_eq!(eager_among(streaks, 64, 100_000), 62);
        assert_eq!(eager_among(streaks, 16, 200_000), 0);
        streaks.note_direct_copy();
        assert_eq!(eager_among(streaks, 17, 100_000), 1);
    }
}
