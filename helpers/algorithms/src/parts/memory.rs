//! Scratch memory that is taken only when it is needed.

use mortise_sdk::Result;
use mortise_sdk::coll::{BlocksMut, Buf, BufMut, Coll};

use super::Cut;

/// One scratch buffer, for use again and again.
#[derive(Clone, Copy, Debug)]
pub struct Spare<'a>(BufMut<'a>);

impl<'a> Spare<'a> {
    /// No memory yet.
    pub const NONE: Self = Self(Buf::EMPTY);

    /// `len` bytes. What the last call gave must no longer be in use.
    #[inline]
    pub fn take(&mut self, cx: Coll<'a>, len: usize) -> Result<BufMut<'a>> {
        if self.0.len() < len {
            // Scratch is never given back, so growth must be geometric.
            self.0 = cx.scratch(len.max(2 * self.0.len()))?;
        }
        Ok(self.0.slice(..len))
    }

    /// Where to receive an operand that is then combined with `mine` into `out`: in `out` itself,
    /// unless `mine` is there.
    #[inline]
    pub fn landing(&mut self, cx: Coll<'a>, mine: Buf<'a>, out: BufMut<'a>) -> Result<BufMut<'a>> {
        if mine.is(out) { self.take(cx, out.len()) } else { Ok(out) }
    }
}

/// Blocks to be received, one after another, so that a message can carry several. They are the
/// user's own if those lie so, and otherwise scratch; peers cannot tell which.
pub struct Packed<'a> {
    /// All the blocks.
    pub whole: BufMut<'a>,
    /// Where each lies in `whole`.
    pub cut: Cut,
    scattered: Option<BlocksMut<'a>>,
}

impl<'a> Packed<'a> {
    /// A place for `blocks`. Their present content is not carried over.
    pub fn new(cx: Coll<'a>, blocks: BlocksMut<'a>) -> Result<Self> {
        let cut = Cut::like(&blocks);
        Ok(match blocks.whole() {
            Some(whole) => Self { whole, cut, scattered: None },
            None => Self { whole: cx.scratch(blocks.bytes())?, cut, scattered: Some(blocks) },
        })
    }

    /// The place of one block.
    pub fn block(&self, index: usize) -> BufMut<'a> {
        self.cut.piece(&self.whole, index)
    }

    /// Leaves the data in the user's blocks.
    pub fn unpack(&self, cx: Coll<'a>) -> Result<()> {
        let Some(blocks) = self.scattered else { return Ok(()) };
        blocks.iter().enumerate().try_for_each(|(index, block)| cx.copy(self.block(index), block))
    }
}
