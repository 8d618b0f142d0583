//! One copy between this process's memory and a peer's: by loads and stores if the peer's lies in a
//! segment, and otherwise by the kernel.

use std::collections::HashMap;
use std::ops::Range;

use mortise_ring::single_copy::{Direction, Identity, Process};
use mortise_sdk::tracing::info;
use mortise_sdk::{Buffer, Host, Segment, SegmentId};

use super::Common;
use super::scattered::Scattered;
use crate::endpoint::Local;

/// How many of a peer's segments stay mapped, and how many bytes of them. The peer may have freed
/// them, which gave back their pages but not their addresses here.
const MOST_MAPPED: (usize, usize) = (128, 16 << 30);

/// How much scattered data the kernel copies at a time.
const STAGED: usize = 64 << 10;

/// Names memory of the program's that lies in a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    segment: SegmentId,
    /// Where its owner has the segment.
    start: u64,
}

impl Key {
    pub const WORDS: usize = SegmentId::LEN / 8 + 1;

    /// For a range of this process's.
    pub fn of(host: &Host, address: *const u8, len: usize) -> Option<Self> {
        let segment = host.segment_holding(address, len)?;
        Some(Self { segment: segment.id(), start: segment.address().addr() as u64 })
    }

    pub fn to_words(self) -> [u64; Self::WORDS] {
        let words = self.segment.0.as_chunks().0;
        std::array::from_fn(|index| {
            words.get(index).map_or(self.start, |word| u64::from_le_bytes(*word))
        })
    }

    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let bytes = words.map(u64::to_le_bytes);
        let segment = SegmentId(std::array::from_fn(|index| bytes.as_flattened()[index]));
        Self { segment, start: words[Self::WORDS - 1] }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        self.to_words().map(u64::to_le_bytes).concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: [[u8; 8]; Self::WORDS] = bytes.as_chunks().0.try_into().ok()?;
        Some(Self::from_words(words.map(u64::from_le_bytes)))
    }
}

/// A range of a peer's memory.
pub struct Place {
    /// As the peer sees it.
    pub address: u64,
    /// A segment that holds all of it, and its offset there.
    mapped: Option<(Segment, usize)>,
    /// If it has gaps, `address` counts its bytes. It can then only be read.
    pub scattered: Option<Scattered>,
}

impl Place {
    pub fn is_mapped(&self) -> bool {
        self.mapped.is_some()
    }
}

pub struct PeerMemory {
    process: Process,
    /// Each with the number of its last use.
    segments: HashMap<[u8; SegmentId::LEN], (Segment, u64)>,
    uses: u64,
}

impl PeerMemory {
    pub fn new(identity: Identity) -> Self {
        Self { process: Process::new(identity), segments: HashMap::new(), uses: 0 }
    }

    pub fn place(&mut self, host: &Host, address: u64, len: usize, key: Option<Key>) -> Place {
        let mapped = key.and_then(|key| {
            let (segment, offset) =
                (self.map(host, key.segment)?, address.checked_sub(key.start)? as usize);
            (offset.checked_add(len)? <= segment.size()).then_some((segment, offset))
        });
        Place { address, mapped, scattered: None }
    }

    fn map(&mut self, host: &Host, id: SegmentId) -> Option<Segment> {
        self.uses += 1;
        if let Some((segment, last_use)) = self.segments.get_mut(&id.0) {
            *last_use = self.uses;
            return Some(segment.clone());
        }
        let bytes =
            |all: &HashMap<_, (Segment, _)>| all.values().map(|it| it.0.size()).sum::<usize>();
        while self.segments.len() >= MOST_MAPPED.0 || bytes(&self.segments) > MOST_MAPPED.1 {
            let oldest = *self.segments.iter().min_by_key(|(_, (_, last_use))| *last_use)?.0;
            self.segments.remove(&oldest);
        }
        let segment = host.attach_segment(&id).ok()?;
        self.segments.insert(id.0, (segment.clone(), self.uses));
        Some(segment)
    }

    /// Whether `copy` can be expected to work.
    pub fn allows(&mut self, direction: Direction, place: &Place) -> bool {
        place.is_mapped() || self.process.allows(direction)
    }

    /// Copies `part` of `local` from or to that of `place`. Returns whether it could.
    ///
    /// # Safety
    /// Both are equally long and alive, and the one that is written is free to be.
    pub unsafe fn copy(
        &mut self,
        common: &mut Common,
        direction: Direction,
        (local, place): (&Buffer, &Place),
        part: Range<usize>,
    ) -> bool {
        let (here, len) = (local.slice(part.start, part.len()), part.len());
        if let Some((segment, offset)) = &place.mapped {
            let there =
                Buffer::contiguous(segment.address().wrapping_add(offset + part.start), len);
            // SAFETY: by the contract above; `place` has checked that the segment holds the range.
            unsafe {
                match direction {
                    Direction::Read => there.copy_to(&here),
                    Direction::Write => here.copy_to(&there),
                }
            }
            common.counters.mapped.add(len as u64);
            return true;
        }
        let (there, Local { host, staging, .. }) =
            (place.address + part.start as u64, &mut common.local);
        // SAFETY: by the contract above; `staging` has room for what is put into it.
        let copied = unsafe {
            match here.as_contiguous().filter(|_| place.scattered.is_none()) {
                Some(start) => self.process.copy(direction, start, there, len),
                None => (0..len).step_by(STAGED).try_for_each(|at| {
                    let (there, len) = (there + at as u64, STAGED.min(len - at));
                    staging.clear();
                    staging.reserve(len);
                    if direction == Direction::Write {
                        here.read(at, staging.as_mut_ptr(), len);
                        return self.process.copy(direction, staging.as_mut_ptr(), there, len);
                    }
                    match &place.scattered {
                        Some(data) => data.read(
                            (host, &mut self.process),
                            there as usize..there as usize + len,
                            staging,
                        )?,
                        None => self.process.copy(direction, staging.as_mut_ptr(), there, len)?,
                    }
                    here.write(at, staging.as_ptr(), len);
                    Ok(())
                }),
            }
        };
        match &copied {
            Ok(()) => common.counters.by_kernel.add(len as u64),
            Err(cause) => {
                info!("the kernel did not copy {len} bytes, so they take another way: {cause}")
            }
        }
        copied.is_ok()
    }
}
