//! Which of a [`Tuning`]'s knobs an algorithm takes.

use abi_stable::StableAbi;

use super::Tuning;

/// A set of knobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(transparent)]
pub struct Knobs(u32);

mortise_plugin::plain!(Knobs);

impl Knobs {
    pub const NONE: Self = Self(0);
    pub const SEGMENT: Self = Self(1);
    pub const FANOUT: Self = Self(1 << 1);
    pub const RADIX: Self = Self(1 << 2);
    pub const MAX_REQUESTS: Self = Self(1 << 3);
    pub const ALL: Self = Self(u32::MAX);

    /// Both.
    #[must_use]
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The set less `other`.
    #[must_use]
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether all of `wanted` are in the set.
    pub const fn has(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    /// Their keys in a rule.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        [
            (Self::SEGMENT, "segment"),
            (Self::FANOUT, "fanout"),
            (Self::RADIX, "radix"),
            (Self::MAX_REQUESTS, "max_requests"),
        ]
        .into_iter()
        .filter_map(move |(knob, name)| self.has(knob).then_some(name))
    }
}

impl Tuning {
    /// Each knob's key in a rule, and its value: 0 if it is not set.
    pub fn by_name(&self) -> [(&'static str, usize); 4] {
        [
            ("segment", self.segment),
            ("fanout", self.fanout as usize),
            ("radix", self.radix as usize),
            ("max_requests", self.max_requests as usize),
        ]
    }

    /// The reverse of [`Tuning::by_name`].
    pub fn from_names(value_of: impl Fn(&str) -> usize) -> Self {
        let [fanout, radix, max_requests] =
            ["fanout", "radix", "max_requests"].map(|name| value_of(name) as u32);
        Self { segment: value_of("segment"), fanout, radix, max_requests }
    }

    /// The knobs that are set.
    pub fn knobs(&self) -> Knobs {
        [
            (Knobs::SEGMENT, self.segment > 0),
            (Knobs::FANOUT, self.fanout > 0),
            (Knobs::RADIX, self.radix > 0),
            (Knobs::MAX_REQUESTS, self.max_requests > 0),
        ]
        .into_iter()
        .fold(Knobs::NONE, |all, (knob, is_set)| if is_set { all.and(knob) } else { all })
    }

    /// The fanout, or `default` if none is set.
    #[inline]
    pub fn fanout_or(&self, default: usize) -> usize {
        if self.fanout == 0 { default } else { self.fanout as usize }
    }
}
