//! Moves pieces of the data through the stages of a collective.

use mortise_sdk::Result;
use mortise_sdk::coll::{Buf, BufMut, Coll, Step};

/// Whether an algorithm cuts large data.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Whole,
    Pipelined,
}

/// A way to cut the data. Where there is a block for each rank, every block is cut alike.
#[derive(Clone, Copy)]
pub struct Pieces {
    width: usize,
    count: usize,
}

/// One of the [`Pieces`].
#[derive(Clone, Copy)]
pub struct Piece {
    index: usize,
    width: usize,
}

/// What one stage does with one piece: it starts a step, or has nothing to wait for.
pub type Started<'a> = Result<Option<Step<'a>>>;

impl Pieces {
    pub const WHOLE: Self = Self { width: usize::MAX, count: 1 };

    pub fn new(len: usize, width: usize) -> Self {
        if len <= width { Self::WHOLE } else { Self { width, count: len.div_ceil(width) } }
    }

    pub fn is_whole(self) -> bool {
        self.count == 1
    }

    /// The first piece, which is the longest.
    pub fn first(self) -> Piece {
        Piece { index: 0, width: self.width }
    }

    /// Memory of `len` bytes for each piece that can be inside `stages` stages at once.
    pub fn slots<'a>(self, cx: Coll<'a>, stages: usize, len: usize) -> Result<Slots<'a>> {
        let count = stages.min(self.count);
        Ok(Slots { memory: cx.scratch(count * len)?, count, len })
    }

    /// Runs `start(stage, piece)` for each of `STAGES` stages and each piece. In each tick every
    /// stage works on one piece, so all ranks start their collectives in the same order.
    pub async fn run<'a, const STAGES: usize>(
        self,
        mut start: impl FnMut(usize, Piece) -> Started<'a>,
    ) -> Result<()> {
        for tick in 0..self.count + STAGES - 1 {
            let mut steps = [const { None }; STAGES];
            for (stage, step) in steps.iter_mut().enumerate().rev() {
                if let Some(index) = tick.checked_sub(stage).filter(|&index| index < self.count) {
                    *step = start(stage, Piece { index, width: self.width })?;
                }
            }
            for step in steps.into_iter().flatten() {
                step.await?;
            }
        }
        Ok(())
    }
}

impl Piece {
    /// Its bytes in data of `len` bytes.
    pub fn len_in(self, len: usize) -> usize {
        len.saturating_sub(self.index * self.width).min(self.width)
    }

    /// Its part of `data`.
    pub fn of<'a, A>(self, data: Buf<'a, A>) -> Buf<'a, A> {
        let start = (self.index * self.width).min(data.len());
        data.slice(start..start + self.len_in(data.len()))
    }
}

/// Scratch memory that the pieces use in turn.
pub struct Slots<'a> {
    memory: BufMut<'a>,
    count: usize,
    len: usize,
}

impl<'a> Slots<'a> {
    /// The first `len` bytes of the slot of `piece`.
    pub fn get(&self, piece: Piece, len: usize) -> BufMut<'a> {
        self.memory.slice(piece.index % self.count * self.len..).slice(..len)
    }
}
