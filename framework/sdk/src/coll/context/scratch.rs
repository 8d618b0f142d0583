//! Memory and lists of blocks that last as long as the collective.

use mortise_abi::Buffer;
use mortise_abi::coll::Side;
use mortise_plugin::Result;

use crate::coll::{Blocks, Buf, BufMut, Coll};

impl<'a> Coll<'a> {
    /// Contiguous memory with arbitrary content, which lives until the collective ends.
    #[inline]
    pub fn scratch(&self, len: usize) -> Result<BufMut<'a>> {
        // SAFETY: the task owns it, and hands it out once.
        Ok(unsafe { Buf::from_raw(Buffer::contiguous(self.task.scratch(len)?, len)) })
    }

    /// Any buffers as blocks, for a nested `v` form.
    pub fn list<A>(&self, blocks: &[Buf<'a, A>]) -> Result<Blocks<'a, A>> {
        let list = self.keep(blocks.len(), |index| *blocks[index].raw())?;
        // SAFETY: the task owns the list, and its entries are `Buf<'a, A>`s.
        Ok(unsafe { Blocks::from_raw(Side::listed(list)) })
    }

    /// `whole` as blocks of the given lengths, one after another.
    ///
    /// # Panics
    /// If the lengths do not add up to its length.
    pub fn cut<A>(&self, whole: Buf<'a, A>, lengths: &[usize]) -> Result<Blocks<'a, A>> {
        let mut start = 0;
        let list = self.keep(lengths.len(), |index| {
            start += lengths[index];
            whole.raw().slice(start - lengths[index], lengths[index])
        })?;
        assert!(start == whole.len(), "the blocks do not cover the data");
        // SAFETY: the task owns the list, and its entries are parts of `whole`.
        Ok(unsafe { Blocks::from_raw(Side::cut(*whole.raw(), list)) })
    }

    /// `whole` as blocks that are as long as those of `like`.
    ///
    /// # Panics
    /// If the lengths do not add up to its length.
    pub fn cut_like<A, B>(&self, whole: Buf<'a, A>, like: &Blocks<'_, B>) -> Result<Blocks<'a, A>> {
        self.cut(whole, &like.iter().map(|block| block.len()).collect::<Vec<_>>())
    }

    fn keep(&self, count: usize, mut entry: impl FnMut(usize) -> Buffer) -> Result<&'a [Buffer]> {
        let list = self.task.scratch(count * size_of::<Buffer>())?.cast::<Buffer>();
        // SAFETY: the memory is fresh, aligned, holds `count` entries and lives for `'a`.
        unsafe {
            (0..count).for_each(|index| list.add(index).write(entry(index)));
            Ok(std::slice::from_raw_parts(list, count))
        }
    }
}
