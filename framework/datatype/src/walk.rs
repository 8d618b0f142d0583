//! Walks a range of the packed stream, and hands its blocks to a [`Sink`] in bulk.
//!
//! Places wrap around, since with `MPI_BOTTOM` a displacement is an address.

use std::ops::ControlFlow::{self, Continue};

use crate::Datatype;
use crate::layout::{Entry, Loop, Shape};

pub(crate) type Flow = ControlFlow<()>;

#[inline(always)]
pub(crate) fn nth(at: isize, stride: isize, index: usize) -> isize {
    at.wrapping_add(stride.wrapping_mul(index as isize))
}

/// Takes blocks in stream order. The bulk methods are there to be made faster.
pub(crate) trait Sink: Sized {
    fn block(&mut self, at: isize, len: usize) -> Flow;

    /// `count` blocks of `len` bytes.
    fn strided(&mut self, at: isize, stride: isize, count: usize, len: usize) -> Flow {
        (0..count).try_for_each(|index| self.block(nth(at, stride, index), len))
    }

    /// A block of `len` bytes at each of the `offsets`.
    fn gathered(&mut self, at: isize, offsets: &[isize], len: usize) -> Flow {
        offsets.iter().try_for_each(|&offset| self.block(at.wrapping_add(offset), len))
    }

    /// `count` copies of a `shape` that is a loop.
    fn repeated(&mut self, at: isize, stride: isize, count: usize, shape: &Shape) -> Flow {
        one_by_one(self, at, stride, count, shape)
    }
}

pub(crate) fn one_by_one(
    sink: &mut impl Sink,
    at: isize,
    stride: isize,
    count: usize,
    shape: &Shape,
) -> Flow {
    (0..count).try_for_each(|index| whole(sink, nth(at, stride, index), shape))
}

/// Walks `len` bytes of the packed stream from `offset`.
#[inline]
pub(crate) fn stream(sink: &mut impl Sink, datatype: &Datatype, offset: usize, len: usize) -> Flow {
    let layout = &datatype.inner().geometry.layout;
    if len == 0 || layout.shape.size == 0 {
        return Continue(());
    }
    let (shape, stride) = layout.shape.period(datatype.extent());
    if shape.is_block() && stride == shape.size as isize {
        return sink.block(layout.offset.wrapping_add_unsigned(offset), len);
    }
    repeats(sink, layout.offset, stride, shape, offset, len)
}

#[inline]
fn whole(sink: &mut impl Sink, at: isize, shape: &Shape) -> Flow {
    match shape.as_loop() {
        None => sink.block(at, shape.size),
        Some(kind) => whole_loop(sink, at, kind),
    }
}

fn whole_loop(sink: &mut impl Sink, at: isize, kind: &Loop) -> Flow {
    match kind {
        Loop::Repeat { count, stride, inner } => whole_repeats(sink, at, *stride, *count, inner),
        Loop::Gather { offsets, inner } => whole_gather(sink, at, offsets, inner),
        Loop::List(entries) => entries
            .iter()
            .try_for_each(|entry| whole(sink, at.wrapping_add(entry.offset), &entry.shape)),
    }
}

fn whole_repeats(
    sink: &mut impl Sink,
    at: isize,
    stride: isize,
    count: usize,
    shape: &Shape,
) -> Flow {
    if shape.is_block() {
        sink.strided(at, stride, count, shape.size)
    } else {
        sink.repeated(at, stride, count, shape)
    }
}

fn whole_gather(sink: &mut impl Sink, at: isize, offsets: &[isize], shape: &Shape) -> Flow {
    if shape.is_block() {
        return sink.gathered(at, offsets, shape.size);
    }
    offsets.iter().try_for_each(|&offset| whole(sink, at.wrapping_add(offset), shape))
}

/// Walks `len` bytes, at least one, from `skip` bytes into `shape`.
fn part(sink: &mut impl Sink, at: isize, shape: &Shape, skip: usize, len: usize) -> Flow {
    match shape.as_loop() {
        None => sink.block(at.wrapping_add_unsigned(skip), len),
        Some(Loop::Repeat { stride, inner, .. }) => repeats(sink, at, *stride, inner, skip, len),
        Some(Loop::Gather { offsets, inner }) => cut(
            sink,
            inner,
            (skip, len),
            |index| at.wrapping_add(offsets[index]),
            |sink, first, count| whole_gather(sink, at, &offsets[first..first + count], inner),
        ),
        Some(Loop::List(entries)) => list(sink, at, entries, skip, len),
    }
}

fn repeats(
    sink: &mut impl Sink,
    at: isize,
    stride: isize,
    shape: &Shape,
    skip: usize,
    len: usize,
) -> Flow {
    let place = |index| nth(at, stride, index);
    cut(sink, shape, (skip, len), place, |sink, first, count| {
        whole_repeats(sink, place(first), stride, count, shape)
    })
}

/// Cuts a range of copies of `shape` into a partial copy, whole ones and another partial one.
#[inline]
fn cut<S: Sink>(
    sink: &mut S,
    shape: &Shape,
    (skip, mut len): (usize, usize),
    place: impl Fn(usize) -> isize,
    wholes: impl FnOnce(&mut S, usize, usize) -> Flow,
) -> Flow {
    let (mut first, skip) = (skip / shape.size, skip % shape.size);
    if skip > 0 {
        let head = len.min(shape.size - skip);
        part(sink, place(first), shape, skip, head)?;
        (first, len) = (first + 1, len - head);
    }
    let (count, tail) = (len / shape.size, len % shape.size);
    if count > 0 {
        wholes(sink, first, count)?;
    }
    if tail > 0 { part(sink, place(first + count), shape, 0, tail) } else { Continue(()) }
}

fn list(sink: &mut impl Sink, at: isize, entries: &[Entry], skip: usize, len: usize) -> Flow {
    let end = skip + len;
    let first = entries.partition_point(|entry| entry.start <= skip) - 1;
    for Entry { start, offset, shape } in entries[first..].iter().take_while(|e| e.start < end) {
        let (from, to) = (skip.saturating_sub(*start), shape.size.min(end - start));
        if to - from == shape.size {
            whole(sink, at.wrapping_add(*offset), shape)?;
        } else {
            part(sink, at.wrapping_add(*offset), shape, from, to - from)?;
        }
    }
    Continue(())
}

/// Holds a run back until the next block shows that it has ended.
struct Merger<F> {
    at: isize,
    len: usize,
    visit: F,
}

impl<F: FnMut(isize, usize) -> Flow> Merger<F> {
    fn flush(&mut self) -> Flow {
        if self.len > 0 { (self.visit)(self.at, self.len) } else { Continue(()) }
    }
}

impl<F: FnMut(isize, usize) -> Flow> Sink for Merger<F> {
    #[inline]
    fn block(&mut self, at: isize, len: usize) -> Flow {
        if at != self.at.wrapping_add_unsigned(self.len) {
            self.flush()?;
            (self.at, self.len) = (at, 0);
        }
        self.len += len;
        Continue(())
    }
}

impl Datatype {
    /// Visits the displacement and length of each run of memory behind `len` bytes of the packed
    /// stream from `offset`, in stream order. Runs that touch are merged.
    pub fn blocks(
        &self,
        offset: usize,
        len: usize,
        visit: impl FnMut(isize, usize) -> ControlFlow<()>,
    ) {
        let mut merger = Merger { at: 0, len: 0, visit };
        if stream(&mut merger, self, offset, len).is_continue() {
            let _ = merger.flush();
        }
    }

    /// The displacement of the byte at `offset` in the packed stream; `None` for an empty type.
    pub fn displacement_of(&self, offset: usize) -> Option<isize> {
        let mut found = None;
        self.blocks(offset, 1, |at, _| {
            found = Some(at);
            ControlFlow::Break(())
        });
        found
    }
}
