//! The messages that two ranks' pmls exchange. They keep their order with all others, and so each
//! answer is to the oldest open question of its kind.

#![forbid(unsafe_code)]

use mortise_sdk::{Class, Context, Result};

use crate::peers::Identity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Where does this context's block begin at the receiver?
    AskBase {
        context: Context,
        ranks: u32,
    },
    Base(u32),
    /// Drop the message with this tag that `later` others with it have followed, if it is unmatched.
    Cancel {
        tag: u64,
        later: u64,
    },
    /// Whether it was.
    Cancelled(bool),
}

pub const LEN: usize = 32;

impl Control {
    pub fn encode(self, from: Identity) -> [u8; LEN] {
        let (kind, first, second): (u64, u64, u64) = match self {
            Self::AskBase { context, ranks } => (0, context.0, ranks.into()),
            Self::Base(base) => (1, base.into(), 0),
            Self::Cancel { tag, later } => (2, tag, later),
            Self::Cancelled(is_cancelled) => (3, is_cancelled.into(), 0),
        };
        let words = [kind << 32 | u64::from(from.rank), from.worker, first, second];
        std::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8])
    }

    pub fn decode(bytes: &[u8; LEN]) -> Result<(Identity, Self)> {
        let [head, worker, first, second] =
            std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
        let control = match head >> 32 {
            0 => Self::AskBase { context: Context(first), ranks: second as u32 },
            1 => Self::Base(first as u32),
            2 => Self::Cancel { tag: first, later: second },
            3 => Self::Cancelled(first != 0),
            kind => {
                return Err(Class::INTERN.error(format!("pml/ucx got a message of kind {kind}")));
            }
        };
        Ok((Identity { rank: head as u32, worker }, control))
    }
}
