//! The memory of this rank's window that others may touch.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use mortise_sdk::{Class, Error};

/// Lengths by address. A window that is not dynamic has one region, at zero.
#[derive(Default)]
pub(crate) struct Regions(pub BTreeMap<u64, u64>);

impl Regions {
    /// Whether all of a range lies in regions, which may touch each other.
    pub fn hold(&self, start: u64, len: u64) -> bool {
        self.hold_near(start, len, &mut (0..0))
    }

    /// Likewise, for one of many runs. `last` keeps the region that was last found.
    #[inline]
    pub fn hold_near(&self, mut start: u64, len: u64, last: &mut Range<u64>) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        while start < end {
            if !last.contains(&start) {
                match self.containing(start) {
                    Some(region) => *last = region,
                    None => return false,
                }
            }
            start = last.end;
        }
        true
    }

    #[inline(never)]
    fn containing(&self, address: u64) -> Option<Range<u64>> {
        let (first, len) = self.0.range(..=address).rfind(|(_, len)| **len > 0)?;
        Some(*first..first + len).filter(|region| region.contains(&address))
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().sum()
    }
}

/// An access that its target did not carry out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Refusal {
    pub start: u64,
    pub len: u64,
    /// All the bytes that the target's window has.
    pub attached: u64,
}

impl Refusal {
    #[cold]
    pub fn error(self, target: u32) -> Error {
        let Self { start, len, attached } = self;
        Class::RMA_RANGE.error(format!(
            "the access covers {len} bytes at {start:#x}, which are not among the {attached} bytes \
             attached to the window of target rank {target}"
        ))
    }
}
