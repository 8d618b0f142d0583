//! Which values of an algorithm's knobs are worth trying.

use mortise_sdk::coll::{Knobs, Tuning};

/// A shorter segment spends more on its message than the overlap gains.
const SHORTEST_SEGMENT: usize = 2 << 10;
const USUAL_SEGMENT: usize = 32 << 10;
/// What algorithms mostly take for a fanout or a radix that is not set.
const USUAL_BRANCHING: u32 = 4;

/// The calls that knobs are tried on.
#[derive(Clone, Copy)]
pub struct Calls {
    pub bytes: usize,
    pub ranks: usize,
}

/// The same with segments, if it has none and the calls are long enough for a pipeline. That can
/// turn a slow algorithm into the fastest, so it is tried before any is dropped.
pub fn segmented(tuning: Tuning, knobs: Knobs, calls: Calls) -> Option<Tuning> {
    let fits = knobs.has(Knobs::SEGMENT) && tuning.segment == 0 && calls.bytes >= 4 * USUAL_SEGMENT;
    fits.then_some(Tuning { segment: USUAL_SEGMENT, ..tuning })
}

/// The tunings that differ from this one by one step of one knob, the likeliest gains first.
pub fn neighbours(tuning: Tuning, knobs: Knobs, Calls { bytes, ranks }: Calls) -> Vec<Tuning> {
    let mut found = Vec::new();
    if knobs.has(Knobs::SEGMENT) {
        let steps = match tuning.segment {
            0 => [4, 16].map(|parts| bytes.next_power_of_two() / parts),
            segment => [segment.saturating_mul(4), segment / 4],
        };
        let fitting = steps.into_iter().filter(|it| (SHORTEST_SEGMENT..=bytes / 2).contains(it));
        found.extend(fitting.map(|segment| Tuning { segment, ..tuning }));
    }
    let branchings = |set: u32| {
        let present = if set == 0 { USUAL_BRANCHING } else { set };
        // Beyond the number of ranks, all values give one tree.
        let differs = move |it: &u32| *it >= 2 && (present.min(*it) as usize) < ranks;
        [present.saturating_mul(2), present / 2].into_iter().filter(differs)
    };
    if knobs.has(Knobs::RADIX) {
        let present = if tuning.radix == 0 { tuning.fanout } else { tuning.radix };
        found.extend(branchings(present).map(|radix| Tuning { radix, fanout: 0, ..tuning }));
    } else if knobs.has(Knobs::FANOUT) {
        found.extend(branchings(tuning.fanout).map(|fanout| Tuning { fanout, ..tuning }));
    }
    if knobs.has(Knobs::MAX_REQUESTS) {
        let steps = match tuning.max_requests {
            0 => [4, 64],
            limit => [limit.saturating_mul(4), limit / 4],
        };
        let transfers = ranks.max(bytes.checked_div(tuning.segment).unwrap_or(0));
        let binding = steps.into_iter().filter(|it| (1..transfers).contains(&(*it as usize)));
        found.extend(binding.map(|max_requests| Tuning { max_requests, ..tuning }));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_that_change_what_runs_are_tried() {
        let of = |tuning, knobs, bytes, ranks| neighbours(tuning, knobs, Calls { bytes, ranks });
        let none = Tuning::default();
        assert_eq!(of(none, Knobs::ALL, 64, 2), []);
        assert_eq!(of(none, Knobs::NONE, 1 << 20, 64), []);
        assert_eq!(of(none, Knobs::RADIX, 8, 4), [Tuning { radix: 2, ..none }]);
        let segments = of(Tuning { segment: 32 << 10, ..none }, Knobs::SEGMENT, 128 << 10, 8);
        assert_eq!(segments, [Tuning { segment: 8 << 10, ..none }]);
    }
}
