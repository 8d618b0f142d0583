//! Which ranges of the node's file are free.

#![forbid(unsafe_code)]

use std::ops::Range;

/// Everything from `end` on is free, and so are the holes before it.
pub(super) struct FreeSpace {
    /// Ascending. None touches another, or `end`.
    pub holes: Vec<Range<u64>>,
    pub end: u64,
}

impl FreeSpace {
    /// Takes the lowest range that is long enough, and gives its offset.
    pub fn take(&mut self, len: u64) -> u64 {
        let Some(index) = self.holes.iter().position(|hole| hole.end - hole.start >= len) else {
            self.end += len;
            return self.end - len;
        };
        let offset = self.holes[index].start;
        self.holes[index].start += len;
        if self.holes[index].is_empty() {
            self.holes.remove(index);
        }
        offset
    }

    pub fn give_back(&mut self, mut range: Range<u64>) {
        let mut index = self.holes.partition_point(|hole| hole.start < range.start);
        if self.holes.get(index).is_some_and(|next| next.start == range.end) {
            range.end = self.holes.remove(index).end;
        }
        if index > 0 && self.holes[index - 1].end == range.start {
            index -= 1;
            range.start = self.holes.remove(index).start;
        }
        match range.end == self.end {
            true => self.end = range.start,
            false => self.holes.insert(index, range),
        }
    }
}
