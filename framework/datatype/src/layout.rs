//! Where the bytes of a type lie, simplified to a block or one of three loops.
//!
//! Callers have checked that the size and the bounds of what they build fit in an `isize`.

use std::sync::Arc;

/// Lists this short are spliced into a list that contains them, which keeps trees shallow.
pub(crate) const SPLICE_LIMIT: usize = 16;

/// A shape, with its first byte (in stream order) at `offset`.
#[derive(Clone, Default)]
pub(crate) struct Layout {
    pub offset: isize,
    pub shape: Shape,
}

/// Bytes, placed relative to the first of them.
#[derive(Clone, Default)]
pub(crate) struct Shape {
    pub size: usize,
    /// `None` for a single block.
    node: Option<Arc<Node>>,
}

struct Node {
    kind: Loop,
    /// The end of the highest block.
    reach: isize,
    /// Whether every byte lies past the one before it.
    ascending: bool,
}

/// Every loop has two or more parts, and none of them is empty.
pub(crate) enum Loop {
    /// One shape at even distances.
    Repeat { count: usize, stride: isize, inner: Shape },
    /// One shape at listed places.
    Gather { offsets: Box<[isize]>, inner: Shape },
    /// Different shapes.
    List(Box<[Entry]>),
}

pub(crate) struct Entry {
    /// Bytes of the stream before this entry.
    pub start: usize,
    pub offset: isize,
    pub shape: Shape,
}

impl Shape {
    #[inline]
    pub fn as_loop(&self) -> Option<&Loop> {
        self.node.as_ref().map(|node| &node.kind)
    }

    #[inline]
    pub fn is_block(&self) -> bool {
        self.node.is_none()
    }

    pub fn is_ascending(&self) -> bool {
        self.node.as_ref().is_none_or(|node| node.ascending)
    }

    fn reach(&self) -> isize {
        self.node.as_ref().map_or(self.size as isize, |node| node.reach)
    }

    fn is_same(&self, other: &Self) -> bool {
        self.size == other.size
            && self.node.as_ref().map(Arc::as_ptr) == other.node.as_ref().map(Arc::as_ptr)
    }

    /// The simplest shape and stride whose repetition equals that of `self` at `stride`.
    pub fn period(&self, stride: isize) -> (&Self, isize) {
        match self.as_loop() {
            Some(Loop::Repeat { count, stride: step, inner })
                if step.checked_mul(*count as isize) == Some(stride) =>
            {
                (inner, *step)
            }
            _ => (self, stride),
        }
    }

    /// The first stream offset whose byte lies at or past `target`, when repeated without end.
    pub fn position_in_repeats(&self, stride: isize, target: i128) -> Option<usize> {
        let shortfall = target - self.reach() as i128;
        let skipped = match shortfall {
            ..0 => 0,
            _ if stride > 0 => shortfall / stride as i128 + 1,
            _ => return None,
        };
        let within = self.position(target - skipped * stride as i128)?;
        usize::try_from(skipped).ok()?.checked_mul(self.size)?.checked_add(within)
    }

    fn position(&self, target: i128) -> Option<usize> {
        if target <= 0 {
            return Some(0);
        }
        let falls_short = |offset: isize, shape: &Self| (offset + shape.reach()) as i128 <= target;
        match self.as_loop() {
            None => Some(target as usize),
            Some(Loop::Repeat { stride, inner, .. }) => inner.position_in_repeats(*stride, target),
            Some(Loop::Gather { offsets, inner }) => {
                let index = self.search(offsets, |&offset| falls_short(offset, inner));
                Some(index * inner.size + inner.position(target - *offsets.get(index)? as i128)?)
            }
            Some(Loop::List(entries)) => {
                let index = self.search(entries, |entry| falls_short(entry.offset, &entry.shape));
                let entry = entries.get(index)?;
                Some(entry.start + entry.shape.position(target - entry.offset as i128)?)
            }
        }
    }

    /// How many of this shape's leading `parts` fall short.
    fn search<T>(&self, parts: &[T], falls_short: impl Fn(&T) -> bool) -> usize {
        if self.is_ascending() {
            parts.partition_point(falls_short)
        } else {
            parts.iter().take_while(|part| falls_short(part)).count()
        }
    }
}

impl Layout {
    pub fn block(offset: isize, size: usize) -> Self {
        Self { offset, shape: Shape { size, node: None } }
    }

    pub fn repeat(&self, count: usize, stride: isize) -> Self {
        let size = self.shape.size * count;
        if size == 0 {
            return Self::default();
        }
        if count == 1 {
            return self.clone();
        }
        let (inner, stride) = self.shape.period(stride);
        if inner.is_block() && stride == inner.size as isize {
            return Self::block(self.offset, size);
        }
        let count = size / inner.size;
        let node = Node {
            reach: inner.reach() + (stride * (count - 1) as isize).max(0),
            ascending: inner.is_ascending() && stride >= inner.reach(),
            kind: Loop::Repeat { count, stride, inner: inner.clone() },
        };
        Self { offset: self.offset, shape: Shape { size, node: Some(Arc::new(node)) } }
    }

    /// `shape`, which is not empty, at each of one or more `offsets`.
    pub fn gather(shape: &Shape, offsets: Vec<isize>) -> Self {
        let touch = |pair: &&[isize]| shape.is_block() && pair[0] + shape.reach() == pair[1];
        // Equal blocks copy faster than fewer unequal ones, unless merging removes many.
        if offsets.windows(2).filter(touch).count() * 2 < offsets.len() {
            return Self::unmerged(shape, offsets);
        }
        Self::merged(offsets.into_iter().map(|offset| Self { offset, shape: shape.clone() }))
    }

    fn unmerged(shape: &Shape, mut offsets: Vec<isize>) -> Self {
        let (first, count) = (offsets[0], offsets.len());
        let stride = offsets.get(1).map_or(0, |second| second - first);
        if offsets.is_sorted_by(|one, next| next - one == stride) {
            return Self { offset: first, shape: shape.clone() }.repeat(count, stride);
        }
        offsets.iter_mut().for_each(|offset| *offset -= first);
        let node = Node {
            reach: offsets.iter().copied().fold(0, isize::max) + shape.reach(),
            ascending: shape.is_ascending()
                && offsets.is_sorted_by(|one, next| one + shape.reach() <= *next),
            kind: Loop::Gather { offsets: offsets.into(), inner: shape.clone() },
        };
        Self {
            offset: first,
            shape: Shape { size: shape.size * count, node: Some(Arc::new(node)) },
        }
    }

    /// The `parts`, none of them empty, one after another.
    pub fn join(parts: Vec<Self>) -> Self {
        match parts.first().filter(|_| Self::are_alike(&parts)) {
            Some(first) => Self::gather(&first.shape, Self::offsets_of(&parts)),
            None => Self::merged(parts.into_iter()),
        }
    }

    fn merged(parts: impl ExactSizeIterator<Item = Self>) -> Self {
        match Self::merge(parts).as_slice() {
            [] => Self::default(),
            parts @ [first, ..] if Self::are_alike(parts) => {
                Self::unmerged(&first.shape, Self::offsets_of(parts))
            }
            parts => Self::list(parts),
        }
    }

    fn offsets_of(parts: &[Self]) -> Vec<isize> {
        parts.iter().map(|part| part.offset).collect()
    }

    fn are_alike(parts: &[Self]) -> bool {
        parts.iter().all(|part| part.shape.is_same(&parts[0].shape))
    }

    fn end(&self) -> isize {
        self.offset + self.shape.reach()
    }

    fn runs_into(&self, next: &Self) -> bool {
        self.shape.is_block() && next.shape.is_block() && self.end() == next.offset
    }

    /// Splices short lists in, and fuses blocks that touch.
    fn merge(parts: impl ExactSizeIterator<Item = Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::with_capacity(parts.len());
        let mut push = |part: Self| match merged.last_mut() {
            Some(last) if last.runs_into(&part) => last.shape.size += part.shape.size,
            _ => merged.push(part),
        };
        for part in parts {
            match part.shape.as_loop() {
                Some(Loop::List(entries)) if entries.len() <= SPLICE_LIMIT => {
                    for Entry { offset, shape, .. } in entries {
                        push(Self { offset: part.offset + offset, shape: shape.clone() });
                    }
                }
                _ => push(part),
            }
        }
        merged
    }

    fn list(parts: &[Self]) -> Self {
        let (offset, mut size) = (parts[0].offset, 0);
        let entry = |part: &Self| {
            size += part.shape.size;
            Entry {
                start: size - part.shape.size,
                offset: part.offset - offset,
                shape: part.shape.clone(),
            }
        };
        let kind = Loop::List(parts.iter().map(entry).collect());
        let reach = parts.iter().map(Self::end).fold(offset, isize::max) - offset;
        let ascending = parts.iter().all(|part| part.shape.is_ascending())
            && parts.windows(2).all(|pair| pair[0].end() <= pair[1].offset);
        let node = Some(Arc::new(Node { kind, reach, ascending }));
        Self { offset, shape: Shape { size, node } }
    }
}
