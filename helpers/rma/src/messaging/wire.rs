//! The frames between an origin and a target.
//!
//! A request is a header and then records, which the target carries out in order. A record is a
//! few fields, the target's layout as strided runs, and the origin's data. A reply says how many
//! requests are done, and for each fetching record of the last one has a status byte and the data.

#![forbid(unsafe_code)]

use mortise_sdk::osc::Action;
use mortise_sdk::{Class, Context, Error, Result, Run};

use crate::regions::Refusal;

/// Context, source, flags.
pub const HEADER: usize = 8 + 4 + 1;
pub const REPLY_HEADER: usize = HEADER + 8;
/// Kind, fetches, identity, groups, length.
pub const RECORD: usize = 1 + 1 + 4 + 2 + 4;
pub const GROUP: usize = 8 + 4 + 4 + 4;
pub const REFUSAL: usize = 3 * 8;

/// The bits of a header's last byte.
pub mod flag {
    pub const REPLY: u8 = 1;
    /// A request wants a reply, even without data.
    pub const ACK: u8 = 1 << 1;
    /// A request has atomic records.
    pub const UPDATES: u8 = 1 << 2;
    /// After its records, a request asks for the lock; a reply grants it.
    pub const LOCK: u8 = 1 << 3;
    pub const UNLOCK: u8 = 1 << 4;
    pub const EXCLUSIVE: u8 = 1 << 5;
    /// A reply ends with a [`Refusal`](crate::regions::Refusal).
    pub const REFUSED: u8 = 1 << 6;
}

/// What a record does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Move(Action),
    /// In a dynamic window, an access's runs are all checked before any is moved.
    FirstCheck,
    Check,
}

const KINDS: [Kind; 7] = [
    Kind::Move(Action::Put),
    Kind::Move(Action::Get),
    Kind::Move(Action::Accumulate),
    Kind::Move(Action::Fetch),
    Kind::Move(Action::CompareSwap),
    Kind::FirstCheck,
    Kind::Check,
];

impl Kind {
    /// How many copies of the record's length follow its runs.
    pub fn operands(self) -> usize {
        match self {
            Self::Move(Action::Put | Action::Accumulate) => 1,
            Self::Move(Action::CompareSwap) => 2,
            _ => 0,
        }
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Move(Action::Accumulate | Action::Fetch | Action::CompareSwap))
    }
}

/// `count` runs of `len` bytes, each `stride` after the one before.
#[derive(Clone, Copy)]
pub struct Group {
    pub start: u64,
    pub len: u32,
    pub stride: i32,
    pub count: u32,
}

impl Group {
    /// Adds a run, if it continues the pattern.
    pub fn extend(&mut self, start: u64, len: u32) -> bool {
        match i32::try_from(start.wrapping_sub(self.last()) as i64) {
            Ok(stride) if len == self.len && (self.count == 1 || stride == self.stride) => {
                (self.stride, self.count) = (stride, self.count + 1);
                true
            }
            _ => false,
        }
    }

    /// Adds the first of `runs` that keep the stride, and says how many those are.
    pub fn extend_evenly(&mut self, runs: &[Run]) -> usize {
        let mut next = self.last();
        let follows = |run: &&Run| {
            next = next.wrapping_add_signed(self.stride.into());
            run.displacement as u64 == next && run.len == self.len as usize
        };
        let count = runs.iter().take_while(follows).count();
        self.count += count as u32;
        count
    }

    fn last(&self) -> u64 {
        self.start.wrapping_add_signed(i64::from(self.stride) * i64::from(self.count - 1))
    }
}

pub struct Record<'a> {
    pub kind: Kind,
    pub fetches: bool,
    pub identity: u32,
    pub len: usize,
    groups: &'a [[u8; GROUP]],
    pub operands: &'a [u8],
}

impl Record<'_> {
    /// The target's runs, as address and length, up to the record's length.
    pub fn runs(&self) -> impl Iterator<Item = (u64, usize)> {
        let each = self.groups.iter().flat_map(|bytes| {
            let field = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
            let (start, stride) = (u64::from_le_bytes(bytes.as_chunks().0[0]), field(3) as i32);
            let len = field(2) as usize;
            (0..field(4))
                .map(move |n| (start.wrapping_add_signed(i64::from(stride) * i64::from(n)), len))
        });
        each.scan(self.len, |left, (start, len)| {
            let len = len.min(*left);
            *left -= len;
            (len > 0).then_some((start, len))
        })
    }
}

pub fn put_header(frame: &mut Vec<u8>, context: Context, source: u32, flags: u8) {
    frame.extend(context.0.to_le_bytes());
    frame.extend(source.to_le_bytes());
    frame.push(flags);
}

pub fn add_flags(frame: &mut [u8], flags: u8) {
    frame[HEADER - 1] |= flags;
}

/// All of a record but its operands.
pub fn put_record(
    frame: &mut Vec<u8>,
    kind: Kind,
    fetches: bool,
    identity: u32,
    len: usize,
    groups: &[Group],
) {
    frame
        .extend([KINDS.iter().position(|known| *known == kind).unwrap_or(0) as u8, fetches.into()]);
    frame.extend(identity.to_le_bytes());
    frame.extend((groups.len() as u16).to_le_bytes());
    frame.extend((len as u32).to_le_bytes());
    for group in groups {
        frame.extend(group.start.to_le_bytes());
        frame.extend(
            [group.len, group.stride as u32, group.count].map(u32::to_le_bytes).as_flattened(),
        );
    }
}

pub fn put_refusal(frame: &mut Vec<u8>, Refusal { start, len, attached }: Refusal) {
    add_flags(frame, flag::REFUSED);
    frame.extend([start, len, attached].map(u64::to_le_bytes).as_flattened());
}

/// The unread rest of a frame.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(malformed)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(N)?.as_chunks().0[0])
    }

    pub fn word(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The source and the flags.
    pub fn header(&mut self) -> Result<(u32, u8)> {
        self.word()?;
        Ok((u32::from_le_bytes(self.array()?), self.array::<1>()?[0]))
    }

    pub fn record(&mut self) -> Result<Record<'a>> {
        let [kind, fetches] = self.array()?;
        let kind = *KINDS.get(usize::from(kind)).ok_or_else(malformed)?;
        let identity = u32::from_le_bytes(self.array()?);
        let count = usize::from(u16::from_le_bytes(self.array()?));
        let len = u32::from_le_bytes(self.array()?) as usize;
        let groups = self.bytes(count * GROUP)?.as_chunks().0;
        let operands = self.bytes(len * kind.operands())?;
        Ok(Record { kind, fetches: fetches != 0, identity, len, groups, operands })
    }

    pub fn refusal(&mut self) -> Result<Refusal> {
        Ok(Refusal { start: self.word()?, len: self.word()?, attached: self.word()? })
    }
}

#[cold]
pub fn malformed() -> Error {
    Class::INTERN.error("a one-sided frame is malformed")
}
