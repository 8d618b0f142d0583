//! Which way a transfer takes. That is learnt for each peer, from the time that both ends spend copying.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::time::Duration;

use mortise_ring::chooser::Chooser;

use crate::params::{SingleCopy, SmParams, Streaming};

/// Data up to this size is still in its writer's own cache when it is copied.
const OWN_CACHE: usize = 256 << 10;

/// No program takes back more bytes than this from another core's cache in a nanosecond.
const REWRITTEN_PER_NANO: usize = 32;

/// For how many transfers two such pauses in a row count.
const STAYS_FRESH: u32 = 128;

/// Who copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// One end copies into frames and the other out of them, at the same time.
    Pipeline,
    /// The origin, straight from process to process.
    Origin,
    /// The target, likewise.
    Target,
    /// Each copies a part, likewise.
    Both,
    /// A pipeline whose origin writes past its caches. To the target it is like any other.
    Streamed,
}

impl Way {
    /// Those that a target knows.
    pub const ALL: [Self; 4] = [Self::Pipeline, Self::Origin, Self::Target, Self::Both];
}

/// All that the best way may depend on, beside the peer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Situation {
    pub is_put: bool,
    /// It is a message's, so the target is likely to be in MPI.
    pub is_pull: bool,
    /// See [`size_of_transfer`].
    pub size: u8,
    pub is_scattered: bool,
    /// Whether each end can map the other's memory.
    pub origin_maps: bool,
    pub target_maps: bool,
    /// The target's core has other work, such as to receive from this rank.
    pub is_busy: bool,
    /// It is a get that is too long to stay in a cache until the program reads it.
    pub may_stream: bool,
    /// The program writes the data anew for each transfer, for all that is known.
    pub is_fresh: bool,
}

impl Situation {
    /// A direct copy leaves the program's buffer in the other core's cache, and writing it anew must take it
    /// back. No timing of the copy shows that, so its time is multiplied by this. The kernel copies slowly,
    /// so for it the same cost is a smaller share.
    fn rewriting(&self, len: usize, is_far: bool) -> f32 {
        match (self.origin_maps || self.target_maps, is_far) {
            (true, true) => 5.0,
            (true, false) if len <= OWN_CACHE => 3.5,
            (false, true) => 2.5,
            _ => 1.25,
        }
    }

    /// Then even mapped memory may do better with two copies: see [`Self::rewriting`].
    fn is_fresh_message(&self) -> bool {
        self.is_pull && self.is_fresh
    }

    /// The ways that are worth a trial, the default first.
    fn ways(&self) -> &'static [Way] {
        use Way::*;
        match (self.origin_maps, self.target_maps) {
            (true, _) if self.is_fresh_message() && (self.is_scattered || self.is_busy) => {
                &[Pipeline, Origin]
            }
            (true, _) if self.is_fresh_message() => &[Pipeline, Both, Origin],
            (false, true) if self.is_fresh_message() && !self.is_scattered => &[Pipeline, Target],
            (true, _) if self.is_scattered || self.is_busy => &[Origin],
            (true, true) => &[Both, Origin, Target],
            (true, false) => &[Origin, Both],
            _ if self.is_scattered => &[Pipeline],
            (false, true) if self.is_busy => &[Target],
            (false, true) => &[Target, Both],
            (false, false) if self.may_stream && self.is_busy => &[Pipeline, Streamed, Origin],
            (false, false) if self.may_stream => &[Pipeline, Streamed, Both, Origin, Target],
            (false, false) if self.is_busy => &[Pipeline, Origin],
            (false, false) => &[Pipeline, Both, Origin, Target],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Choice {
    /// Never `Streamed`, for which `streams` is set.
    pub way: Way,
    pub streams: bool,
    /// The way's number in its chooser, if this transfer is to be timed.
    pub timed: Option<usize>,
}

impl Choice {
    pub fn untimed(way: Way) -> Self {
        let streams = way == Way::Streamed;
        Self { way: if streams { Way::Pipeline } else { way }, streams, timed: None }
    }
}

/// Nanoseconds that each end has spent on a transfer.
pub struct Times {
    pub origin: u64,
    pub target: u64,
}

#[derive(Default)]
pub struct Ways {
    choosers: BTreeMap<Situation, Chooser>,
    /// By size.
    histories: BTreeMap<u8, History>,
    /// The pipeline's writer has found that the two cores share no cache.
    pub is_far: bool,
}

/// A few words of a transfer's data.
pub type Sample = [[u8; 8]; 4];

/// What the last gets say about how the program treats their data.
#[derive(Default)]
struct History {
    sample: Option<Sample>,
    was_direct: bool,
    /// A long pause followed the last direct copy.
    has_paused: bool,
    fresh_for: u32,
}

/// The length's power of two.
pub fn size_of_transfer(len: usize) -> u8 {
    len.max(1).ilog2() as u8
}

impl Ways {
    /// Whether the next get of `len` bytes is likely to have data that was written anew. `pause`
    /// says for how long no transfer has been under way.
    pub fn is_fresh(&mut self, len: usize, pause: impl FnOnce() -> Duration) -> bool {
        let history = self.histories.entry(size_of_transfer(len)).or_default();
        // Data may be written again with the same values. After a direct copy, that takes time.
        if take(&mut history.was_direct) {
            let is_long = pause().as_nanos() > (len / REWRITTEN_PER_NANO) as u128;
            if replace(&mut history.has_paused, is_long) && is_long {
                history.fresh_for = STAYS_FRESH;
            }
        }
        let is_fresh = history.fresh_for > 0;
        history.fresh_for -= u32::from(is_fresh);
        is_fresh
    }

    /// A get has ended.
    pub fn note_data(&mut self, size: u8, way: Way, sample: Sample) {
        let history = self.histories.entry(size).or_default();
        history.was_direct = way != Way::Pipeline;
        if history.sample.replace(sample).is_some_and(|last| last != sample) {
            history.fresh_for = history.fresh_for.max(1);
        }
    }

    pub fn choose(&mut self, params: &SmParams, situation: Situation) -> Choice {
        let way = match (params.single_copy, situation.ways()) {
            (SingleCopy::None, _)
                if situation.may_stream && params.streaming == Streaming::Always =>
            {
                Way::Streamed
            }
            (SingleCopy::None, _) => Way::Pipeline,
            (SingleCopy::Cma, _) => Way::Origin,
            (SingleCopy::CmaSender, _) if !situation.is_scattered => Way::Target,
            (SingleCopy::CmaBoth, _) if !situation.is_scattered => Way::Both,
            (_, &[only]) => only,
            (_, ways) => {
                let turn = self
                    .choosers
                    .entry(situation)
                    .or_insert_with(|| Chooser::new(ways.len()))
                    .next_turn();
                return Choice {
                    timed: turn.is_timed.then_some(turn.way),
                    ..Choice::untimed(ways[turn.way])
                };
            }
        };
        Choice::untimed(way)
    }

    /// A transfer of `len` bytes has taken these times. In a pipeline, the ends work together on
    /// all but one of `steps`.
    pub fn record(
        &mut self,
        situation: Situation,
        choice: Choice,
        times: Times,
        len: usize,
        steps: u32,
    ) {
        let (longer, shorter) = (times.origin.max(times.target), times.origin.min(times.target));
        let nanos = match choice.way {
            _ if situation.is_busy => longer + shorter,
            Way::Pipeline => longer + shorter / u64::from(steps),
            _ => longer,
        };
        let nanos = match situation.is_fresh && choice.way != Way::Pipeline {
            true => (nanos as f32 * situation.rewriting(len, self.is_far)) as u64,
            false => nanos,
        };
        if let (Some(chooser), Some(way)) = (self.choosers.get_mut(&situation), choice.timed) {
            chooser.record(way, nanos, len);
        }
    }

    /// A way has turned out to be forbidden.
    pub fn rule_out(&mut self, situation: Situation, way: Way) {
        let number = situation.ways().iter().position(|known| *known == way);
        if let (Some(chooser), Some(number)) = (self.choosers.get_mut(&situation), number) {
            chooser.rule_out(number);
        }
    }
}
