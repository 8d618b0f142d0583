//! A reader copies a large block from its writer's memory with the kernel's help, where that is faster.
//!
//! The writer posts an *offer* in place of the block's first piece, and waits for the verdict. It times
//! some of its calls, with offers and without, and so learns which to make.
//!
//! Invariant: only the reader's own buffer is written, and only as far as it reaches.

use std::cell::RefCell;
use std::collections::HashMap;

use mortise_ring::chooser::{Chooser, Turn};
use mortise_ring::single_copy::{Cookie, Direction, Identity, Process};
use mortise_sdk::coll::{Buf, BufMut, Operation};
use mortise_sdk::{Counter, Host};

use crate::params::SingleCopy;

/// The writer's [`Identity`], and the address of the block.
pub type Offer = [[u8; 8]; 4];

/// What a reader answers to an offer.
pub const COPIED: usize = 0;
pub const REFUSED: usize = 1;
const FORBIDDEN: usize = 2;

/// The ways that a chooser tells apart, of which the first is in pieces.
const BY_OFFER: usize = 1;

/// An operation, and the logarithm of the length of a block.
type Situation = (Operation, u32);

pub struct SingleCopies {
    cookie: Cookie,
    identity: Identity,
    writers: RefCell<HashMap<[u64; 3], Process>>,
    choosers: RefCell<HashMap<Situation, Chooser>>,
    bytes: Counter,
}

/// What a writer does in one call.
#[derive(Clone, Copy)]
pub struct Trial {
    situation: Situation,
    len: usize,
    way: usize,
    /// When it began, if it is timed.
    began: Option<u64>,
}

impl Trial {
    pub fn offers(&self) -> bool {
        self.way == BY_OFFER
    }
}

impl SingleCopies {
    pub fn new(host: &Host) -> Self {
        let (cookie, (writers, choosers)) = (Cookie::default(), Default::default());
        let bytes = host.counter("single_copy_bytes", "Bytes that the kernel has copied.");
        Self { identity: cookie.identity(), cookie, writers, choosers, bytes }
    }

    /// Decides for a call whose first large block has `len` bytes.
    pub fn begin(
        &self,
        host: &Host,
        setting: SingleCopy,
        operation: Operation,
        len: usize,
    ) -> Trial {
        let (situation, mut choosers) = ((operation, len.ilog2()), self.choosers.borrow_mut());
        let Turn { way, is_timed } = match setting {
            SingleCopy::Auto => {
                choosers.entry(situation).or_insert_with(|| Chooser::new(2)).next_turn()
            }
            _ => Turn { way: usize::from(setting == SingleCopy::Always), is_timed: false },
        };
        Trial { situation, len, way, began: is_timed.then(|| host.now()) }
    }

    /// Learns from a call that has ended, with the worst verdict of its readers.
    pub fn end(&self, host: &Host, trial: Trial, verdict: usize) {
        let mut choosers = self.choosers.borrow_mut();
        match (choosers.get_mut(&trial.situation), trial.began) {
            (Some(chooser), _) if verdict == FORBIDDEN => chooser.rule_out(BY_OFFER),
            (Some(chooser), Some(began)) => {
                chooser.record(trial.way, host.now() - began, trial.len)
            }
            _ => {}
        }
    }

    /// `None` if the data has gaps.
    pub fn offer(&self, data: Buf<'_>) -> Option<Offer> {
        let address = data.raw().as_contiguous()?.expose_provenance() as u64;
        self.cookie.admit_siblings();
        let [process, place, value] = self.identity.to_words();
        Some([process, place, value, address].map(u64::to_ne_bytes))
    }

    /// Tries to copy the `len` bytes that are offered, and gives the verdict.
    pub fn take(&self, offer: Offer, len: usize, into: BufMut<'_>) -> usize {
        let Some(local) = into.raw().as_contiguous() else { return REFUSED };
        let ([identity @ .., address], len) = (offer.map(u64::from_ne_bytes), len.min(into.len()));
        let mut writers = self.writers.borrow_mut();
        let writer =
            writers.entry(identity).or_insert_with(|| Process::new(Identity::from_words(identity)));
        // SAFETY: the buffer is alive, writable and that long.
        match unsafe { writer.copy(Direction::Read, local, address, len) } {
            Ok(()) => {
                self.bytes.add(len as u64);
                COPIED
            }
            Err(_) if writer.allows(Direction::Read) => REFUSED,
            Err(_) => FORBIDDEN,
        }
    }
}
