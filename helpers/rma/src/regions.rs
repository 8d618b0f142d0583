//! The memory of this rank's window that others may touch.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use mortise_sdk::{Class, Error};

/// Lengths by address. A window that is not dynamic has one region, at zero.
#[derive(Default)]
pub(crate) struct Regions(pub BTreeMap<u64, u64>);

impl Regions {
    /// Whether all of a range lies in regions, which may touch each other.
    pub fn hold(&self, mut start: u64, len: u64) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        while start < end {
            match self.0.range(..=start).rfind(|(_, len)| **len > 0) {
                Some((first, len)) if first + len > start => start = first + len,
                _ => return false,
            }
        }
        true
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
