//! Error rates on synthetic timings. `-- --nocapture` prints them.

mod machine;

use machine::{HABITS, Habits, Machine};
use mortise_statistics::{Estimate, Pairs, Risk, Verdict, median, quantile};

const TRIALS: u64 = 1000;

/// Looks after every round, and stops at the first claim about any variant.
fn first_claim(mut machine: Machine, times: &[f64], rounds: usize) -> Verdict {
    let mut variants = vec![Pairs::default(); times.len() - 1];
    let risk = Risk::USUAL.among(variants.len());
    for _ in 0..rounds {
        let measured = machine.round(times);
        for (pairs, &time) in variants.iter_mut().zip(&measured[1..]) {
            pairs.push(measured[0], time);
            if pairs.verdict(risk) != Verdict::Unclear {
                return pairs.verdict(risk);
            }
        }
    }
    Verdict::Unclear
}

fn share(what: &str, habits: Habits, holds: impl Fn(Machine) -> bool) -> f64 {
    let count = (0..TRIALS).filter(|&seed| holds(Machine::new(habits, seed))).count();
    let share = count as f64 / TRIALS as f64;
    println!("{what}: {:.1}% with {habits:?}", 100.0 * share);
    share
}

#[test]
fn identical_variants_are_rarely_called_different_however_long_one_looks() {
    for habits in HABITS {
        let alarm = |machine| first_claim(machine, &[1.0; 2], 200) != Verdict::Unclear;
        assert!(share("false alarms in 200 rounds", habits, alarm) <= 0.05);
    }
}

#[test]
fn many_variants_raise_no_more_false_alarms() {
    let alarm = |machine| first_claim(machine, &[1.0; 9], 60) != Verdict::Unclear;
    assert!(share("false alarms among 9 variants", HABITS[4], alarm) <= 0.05);
}

#[test]
fn a_slowdown_as_large_as_the_noise_is_found_within_60_runs() {
    for habits in HABITS {
        let found = |machine| first_claim(machine, &[1.0, 1.05], 60) == Verdict::Slower;
        assert!(share("5% slowdown found", habits, found) >= 0.9);
    }
}

#[test]
fn the_interval_holds_the_true_ratio_and_agrees_with_the_verdict() {
    let holds = |mut machine: Machine| {
        let rounds = (0..30).map(|_| machine.round(&[2.0, 1.9]));
        let pairs: Pairs = rounds.map(|times| (times[0], times[1])).collect();
        let estimate = pairs.estimate(Risk::USUAL).unwrap();
        assert_eq!(estimate.verdict(), pairs.verdict(Risk::USUAL));
        assert!((estimate.ratio - 0.95).abs() < 0.06, "{estimate}");
        (estimate.low..estimate.high).contains(&0.95) && estimate.high / estimate.low < 1.25
    };
    assert!(share("narrow intervals that hold the ratio", HABITS[4], holds) >= 0.95);
}

#[test]
fn a_gross_difference_needs_six_pairs_and_one_pair_proves_nothing() {
    let after = |count| Pairs::from_iter(vec![(1.0, 0.02); count]).estimate(Risk::USUAL);
    assert_eq!(after(0), None);
    assert_eq!(after(1).unwrap().to_string(), "0.020 (too few pairs)");
    assert_eq!(after(5).unwrap().verdict(), Verdict::Unclear);
    assert_eq!(after(6).unwrap().verdict(), Verdict::Faster);
}

#[test]
fn equal_timings_are_within_any_tolerance_and_timings_without_a_ratio_are_left_out() {
    let odd = [(0.0, 1.0), (1.0, -1.0), (f64::NAN, 1.0), (1.0, f64::INFINITY)];
    let pairs: Pairs = odd.into_iter().chain([(3.0, 3.0); 20]).collect();
    let estimate = pairs.estimate(Risk::USUAL).unwrap();
    assert_eq!((pairs.len(), estimate.verdict()), (20, Verdict::Unclear));
    assert!(estimate.is_within(0.001), "{estimate}");
    assert!(!Estimate { ratio: 1.0, low: 0.9, high: 1.0 }.is_within(0.05));
}

#[test]
fn quantiles_interpolate() {
    assert_eq!(median([4.0, 1.0, 2.0, 9.0]), Some(3.0));
    assert_eq!(quantile([0.0, 8.0], 0.25), Some(2.0));
    assert_eq!(median([]), None);
}
