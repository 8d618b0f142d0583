//! What is timed, and what is counted between ranks.

use mortise_sdk::coll::Operation;
use serde::{Deserialize, Serialize};

/// A kind of call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    Send,
    Receive,
    /// By its [`Operation::index`].
    Collective(u8),
    /// One that the library makes for itself, as in a fence.
    Internal,
    Put,
    Get,
    Accumulate,
    Lock,
    Flush,
    FileRead,
    FileWrite,
}

impl Activity {
    pub fn all() -> impl Iterator<Item = Self> {
        use Activity::*;
        let others =
            [Send, Receive, Internal, Put, Get, Accumulate, Lock, Flush, FileRead, FileWrite];
        others.into_iter().chain(Operation::ALL.iter().copied().map(Self::of))
    }

    pub fn of(operation: Operation) -> Self {
        Self::Collective(operation.index() as u8)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::Receive => "receive",
            Self::Collective(index) => Operation::ALL[usize::from(index)].name(),
            Self::Internal => "internal",
            Self::Put => "put",
            Self::Get => "get",
            Self::Accumulate => "accumulate",
            Self::Lock => "lock",
            Self::Flush => "flush",
            Self::FileRead => "file_read",
            Self::FileWrite => "file_write",
        }
    }
}

/// Why bytes went from one rank to another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Traffic {
    PointToPoint,
    OneSided,
    /// The messages that collectives, windows and files are made of.
    Internal,
}

impl Traffic {
    pub fn name(self) -> &'static str {
        match self {
            Self::PointToPoint => "point-to-point",
            Self::OneSided => "one-sided",
            Self::Internal => "internal",
        }
    }
}
