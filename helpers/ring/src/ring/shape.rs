//! How large the parts of a ring are: the freed words, the records and the lane.

use super::HEADER;
use crate::memory::APART;
use crate::{LINE, MAX_FRAME, lines_for};

/// The sizes of a ring. Both ends use the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(super) record_lines: usize,
    pub(super) lane_lines: usize,
    /// The longest frame whose record is one line.
    pub(super) max_line: usize,
    pub(super) max_short: usize,
    pub(super) max_frame: usize,
}

impl Shape {
    /// A ring of about `records` and `lane` bytes, for frames of up to `max_frame`. Those of up to
    /// `max_short` bytes follow their header. Sizes grow or shrink as far as R5 needs.
    pub fn new(records: usize, lane: usize, max_short: usize, max_frame: usize) -> Self {
        assert!(max_frame <= MAX_FRAME, "a header cannot hold that length");
        let record_lines = lines_for(records).max(2).next_power_of_two();
        let max_short = max_short.min(max_frame).min(record_lines / 2 * LINE - HEADER);
        Self {
            record_lines,
            lane_lines: lines_for(lane).max(2 * lines_for(max_frame)).next_power_of_two(),
            max_line: max_short.min(LINE - HEADER),
            max_short,
            max_frame,
        }
    }

    /// The bytes that it takes up.
    pub fn size(&self) -> usize {
        self.lane_start() + (self.lane_lines + lines_for(self.max_frame)) * LINE
    }

    pub(super) fn lane_start(&self) -> usize {
        APART + (self.record_lines + lines_for(HEADER + self.max_short)) * LINE
    }
}
