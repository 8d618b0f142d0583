//! A layout with the standard's bounds. Every operation answers `None` on overflow, after which
//! the geometry is of no use. Most work in place, since moving one takes longer than they do.

use crate::Predefined;
use crate::layout::Layout;

/// A lower and an upper bound. Those of a resized type may be in either order.
#[derive(Clone, Copy, PartialEq)]
struct Span {
    low: isize,
    high: isize,
}

impl Span {
    fn new(low: i128, high: i128) -> Option<Self> {
        let span = Self { low: low.try_into().ok()?, high: high.try_into().ok()? };
        span.high.checked_sub(span.low).map(|_| span)
    }

    /// Covers the copies of `self` that are moved by `down..=up`.
    fn sweep(self, down: i128, up: i128) -> Option<Self> {
        Self::new(down.checked_add(self.low as i128)?, up.checked_add(self.high as i128)?)
    }

    fn union(self, other: Option<Self>) -> Option<Self> {
        let other = other.unwrap_or(self);
        Self::new(self.low.min(other.low) as i128, self.high.max(other.high) as i128)
    }
}

/// What the standard's rules need to know about the entries of a type map.
#[derive(Clone, Copy)]
struct Entries {
    span: Span,
    alignment: usize,
    /// The displacement of the last entry, if no displacement is below the one before it.
    sorted_to: Option<isize>,
}

#[derive(Clone, Default)]
pub(crate) struct Geometry {
    pub layout: Layout,
    /// `None` for a type without data.
    entries: Option<Entries>,
    /// Bounds set by resizing. They stick: an enclosing type takes its bounds from them alone.
    markers: Option<Span>,
    /// Counts towards the extent as data does, in an enclosing type too. Only [`Geometry::pad`] starts one.
    padded: Option<Span>,
}

/// The answers to the standard's queries.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bounds {
    pub lb: isize,
    pub extent: isize,
    pub true_lb: isize,
    pub true_extent: isize,
}

impl Geometry {
    pub fn basic(element: Predefined) -> Self {
        let span = Span { low: 0, high: element.size() as isize };
        let entries = Entries { span, alignment: element.alignment(), sorted_to: Some(0) };
        Self { layout: Layout::block(0, element.size()), entries: Some(entries), ..Self::default() }
    }

    pub fn alignment(&self) -> usize {
        self.entries.map_or(1, |entries| entries.alignment)
    }

    pub fn is_sorted(&self) -> bool {
        self.entries.is_none_or(|entries| entries.sorted_to.is_some())
    }

    /// Covers its data and its padding, in a multiple of `alignment` bytes.
    fn rounded(&self, alignment: usize) -> Option<Span> {
        let span = match self.entries {
            Some(entries) => entries.span.union(self.padded)?,
            None => self.padded.unwrap_or(Span { low: 0, high: 0 }),
        };
        let extent = ((span.high - span.low) as usize).next_multiple_of(alignment);
        Span::new(span.low as i128, span.low as i128 + extent as i128)
    }

    /// Whether [`pad`](Self::pad) would change anything.
    pub fn lacks_padding(&self) -> bool {
        self.markers.is_none()
            && (self.entries.is_none() || self.rounded(1) != self.rounded(self.alignment()))
    }

    /// Rounds its extent up to its alignment. A type without data then still takes up its place.
    pub fn pad(&mut self) -> Option<()> {
        self.padded = Some(self.rounded(self.alignment())?);
        Some(())
    }

    /// Without markers, the extent is rounded up to a multiple of `alignment`.
    pub fn bounds(&self, alignment: usize) -> Option<Bounds> {
        let data = self.entries.map_or(Span { low: 0, high: 0 }, |entries| entries.span);
        let true_extent = data.high - data.low;
        let Span { low, high } = self.markers.or_else(|| self.rounded(alignment))?;
        Some(Bounds { lb: low, extent: high - low, true_lb: data.low, true_extent })
    }

    pub fn resize(&mut self, lb: i128, extent: i128) -> Option<()> {
        self.markers = Some(Span::new(lb, lb.checked_add(extent)?)?);
        Some(())
    }

    pub fn drop_markers(&mut self) {
        self.markers = None;
    }

    #[inline(always)]
    pub fn shift(&mut self, by: i128) -> Option<()> {
        self.sweep_bounds(by, by)?;
        if let Some(entries) = &mut self.entries {
            entries.span = entries.span.sweep(by, by)?;
            // These lie within the span, so they fit.
            entries.sorted_to = entries.sorted_to.map(|last| (last as i128 + by) as isize);
            self.layout.offset = (self.layout.offset as i128 + by) as isize;
        }
        Some(())
    }

    #[inline(always)]
    fn sweep_bounds(&mut self, down: i128, up: i128) -> Option<()> {
        if let Some(span) = &mut self.markers {
            *span = span.sweep(down, up)?;
        }
        if let Some(span) = &mut self.padded {
            *span = span.sweep(down, up)?;
        }
        Some(())
    }

    #[inline(always)]
    pub fn repeat(&mut self, count: usize, stride: i128) -> Option<()> {
        if count == 0 {
            *self = Self::default();
        }
        if count <= 1 {
            return Some(());
        }
        let travel = stride.checked_mul(count as i128 - 1)?;
        let (down, up) = (travel.min(0), travel.max(0));
        self.sweep_bounds(down, up)?;
        if let Some(entries) = &mut self.entries {
            isize::try_from(self.layout.shape.size.checked_mul(count)?).ok()?;
            let low = entries.span.low;
            entries.span = entries.span.sweep(down, up)?;
            let in_order = |last: &isize| (last - low) as i128 <= stride;
            entries.sorted_to =
                entries.sorted_to.filter(in_order).map(|last| last + travel as isize);
            self.layout = self.layout.repeat(count, stride as isize);
        }
        Some(())
    }

    /// Copies of it at `displacements`, which count `unit` bytes.
    pub fn repeat_at(&mut self, displacements: &[i64], unit: i128) -> Option<()> {
        let Some(&last) = displacements.last() else { return self.repeat(0, 0) };
        let widen = |(low, high): (i64, i64), next: &i64| (low.min(*next), high.max(*next));
        let (low, high) = displacements.iter().fold((last, last), widen);
        let ends = [low, high].map(|end| i128::from(end) * unit);
        let (down, up) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
        self.sweep_bounds(down, up)?;
        if let Some(entries) = &mut self.entries {
            isize::try_from(self.layout.shape.size.checked_mul(displacements.len())?).ok()?;
            let (first, offset) = (entries.span.low, self.layout.offset);
            entries.span = entries.span.sweep(down, up)?;
            // The sums lie within the span, so wrapping round gives them exactly.
            let moved =
                |at: isize, by: i64| at.wrapping_add((by as isize).wrapping_mul(unit as isize));
            let is_in_order = |end: &isize| {
                displacements.is_sorted_by(|one, next| moved(*end, *one) <= moved(first, *next))
            };
            entries.sorted_to = entries.sorted_to.filter(is_in_order).map(|end| moved(end, last));
            let offsets = displacements.iter().map(|by| moved(offset, *by));
            self.layout = Layout::gather(&self.layout.shape, offsets.collect());
        }
        Some(())
    }
}

/// Builds the geometry of parts that follow one another in the type map.
#[derive(Default)]
pub(crate) struct GeometryBuilder {
    layouts: Vec<Layout>,
    size: isize,
    entries: Option<Entries>,
    markers: Option<Span>,
    padded: Option<Span>,
}

impl GeometryBuilder {
    pub fn with_capacity(parts: usize) -> Self {
        Self { layouts: Vec::with_capacity(parts), ..Self::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, part: &Geometry, shift: i128) -> Option<()> {
        if let Some(markers) = part.markers {
            self.markers = Some(markers.sweep(shift, shift)?.union(self.markers)?);
        }
        if let Some(padded) = part.padded {
            self.padded = Some(padded.sweep(shift, shift)?.union(self.padded)?);
        }
        let Some(entries) = &part.entries else { return Some(()) };
        let (mut span, mut alignment) = (entries.span.sweep(shift, shift)?, entries.alignment);
        // These lie within the span, so they fit.
        let moved = |at: isize| (at as i128 + shift) as isize;
        let mut sorted_to = entries.sorted_to.map(moved);
        if let Some(before) = &self.entries {
            sorted_to = sorted_to.filter(|_| before.sorted_to.is_some_and(|last| last <= span.low));
            (span, alignment) = (span.union(Some(before.span))?, alignment.max(before.alignment));
        }
        self.entries = Some(Entries { span, alignment, sorted_to });
        self.size = self.size.checked_add_unsigned(part.layout.shape.size)?;
        self.layouts
            .push(Layout { offset: moved(part.layout.offset), shape: part.layout.shape.clone() });
        Some(())
    }

    pub fn finish(self) -> Geometry {
        Geometry {
            layout: Layout::join(self.layouts),
            entries: self.entries,
            markers: self.markers,
            padded: self.padded,
        }
    }
}
