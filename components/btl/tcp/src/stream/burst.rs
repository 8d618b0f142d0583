//! Lets the kernel join a burst of small frames into few segments.
//!
//! A segment costs far more than a system call. So after a few frames with no poll between them,
//! Nagle's algorithm is switched on, and the next poll switches it off, which sends what is held.
//! Nothing depends on that poll: the frames are in the kernel, which sends them as soon as the one
//! before is acknowledged, and their header tells the receiver to acknowledge at once.

#[derive(Default)]
pub struct Burst {
    /// The number of the poll that the frames follow.
    poll: u64,
    frames: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BurstPosition {
    Outside,
    /// The last frame before the kernel starts to hold them.
    Start,
    Inside,
}

impl Burst {
    /// Counts a frame. A `threshold` of zero allows no burst.
    #[inline]
    pub fn count(&mut self, poll: u64, threshold: u32) -> BurstPosition {
        let earlier = if self.poll == poll { self.frames } else { 0 };
        *self = Self { poll, frames: earlier.saturating_add(1) };
        match self.frames {
            frames if threshold == 0 || frames < threshold => BurstPosition::Outside,
            frames if frames == threshold => BurstPosition::Start,
            _ => BurstPosition::Inside,
        }
    }
}
