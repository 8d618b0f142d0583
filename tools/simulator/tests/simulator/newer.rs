//! The algorithms that Open MPI lacks have their published costs, and serve one rank.
//! `cargo xtask simulator newer` runs them on thousands.

use mortise_algorithms::{
    allgather, allreduce, alltoall, barrier, bcast, gather, reduce, reduce_scatter, scatter,
};
use mortise_sdk::coll::{Algorithm, Collectives, TeamShape};
use mortise_sdk::{Error, Host, Result, algorithm, component};
use mortise_simulator::{Case, ELEMENT, Machine, Operation as O, Outcome, Traffic};

use crate::Harness;
use crate::algorithms::NEWER;
use crate::costs::{BLOCK, cost, run};

fn log(ranks: usize) -> usize {
    ranks.next_power_of_two().ilog2() as usize
}

fn all_are(traffic: &[Traffic], messages: usize, blocks: usize) -> bool {
    traffic.iter().all(|rank| *rank == Traffic { messages, bytes: blocks * BLOCK })
}

/// Runs `case` with one algorithm of coll/tuned.
fn forced(machine: Machine, name: &str, case: &Case) -> Outcome {
    let parameter = format!("coll_tuned_{}_algorithm", case.operation);
    let outcome =
        Harness::new(machine.with("coll", "tuned,basic").with(&parameter, name)).run(case);
    assert_eq!(outcome.algorithm(), format!("tuned:{name}"));
    outcome
}

#[test]
fn a_circulant_pipeline_takes_the_least_possible_rounds() {
    for (p, segments) in (2..=33).map(|p| (p, [1, 2, 4, 8][p % 4])).chain([(32, 8), (31, 1)]) {
        let knobs = [("segmentsize", p * BLOCK / segments)];
        let (down, up) =
            (run(O::BCAST, "circulant", p, &knobs), run(O::REDUCE, "circulant", p, &knobs));
        let least = segments - 1 + log(p);
        assert!(down.rounds <= least && up.rounds <= least, "{p} ranks");
        assert!(all_are(&down.received[1..], segments, p) && all_are(&up.sent[1..], segments, p));
        // The root sends in every round, and no rank more often.
        assert_eq!(down.sent.iter().map(|rank| rank.messages).max(), Some(least));
        assert_eq!(down.sent, up.received);
    }
}

#[test]
fn butterflies_send_each_block_once_whatever_the_ranks() {
    for p in [2, 3, 6, 7, 12, 16, 17, 22] {
        let circulant = [O::ALLGATHER, O::REDUCE_SCATTER, O::ALLREDUCE].map(|op| (op, "circulant"));
        let swing = [(O::ALLGATHER, "bine"), (O::REDUCE_SCATTER, "bine"), (O::ALLREDUCE, "swing")];
        for (operation, name) in circulant.into_iter().chain(swing) {
            let passes = if operation == O::ALLREDUCE { 2 } else { 1 };
            let Outcome { rounds, sent, received, .. } = run(operation, name, p, &[]);
            assert_eq!(sent, received);
            assert!(sent.iter().all(|rank| rank.bytes == passes * (p - 1) * BLOCK));
            if name == "circulant" || p % 2 == 0 {
                assert_eq!(
                    [rounds, sent[0].messages],
                    [passes * log(p); 2],
                    "{operation} {name} {p}"
                );
            }
        }
    }
}

#[test]
fn a_circulant_allgather_in_segments_adds_a_round_for_each() {
    for operation in [O::ALLGATHERV, O::REDUCE_SCATTER] {
        let outcome = run(operation, "circulant", 13, &[("segmentsize", BLOCK / 4)]);
        assert_eq!(outcome.rounds, 4 - 1 + log(13));
        assert!(all_are(&outcome.sent, 4 - 1 + log(13), 12));
    }
}

#[test]
fn bine_links_are_two_thirds_as_long() {
    const HOPS: [usize; 6] = [1, 1, 3, 5, 11, 21];
    let (p, butterfly) = (64, HOPS.iter().sum::<usize>());
    let tree: usize = HOPS.iter().rev().enumerate().map(|(level, hop)| hop << level).sum();
    for (operation, name, distance, binary) in [
        (O::ALLREDUCE, "swing", 2 * p * butterfly, "rabenseifner"),
        (O::ALLREDUCE, "bine", 2 * p * butterfly, "rabenseifner"),
        (O::ALLGATHER, "bine", p * butterfly, "recursive_doubling"),
        (O::REDUCE_SCATTER_BLOCK, "bine", p * butterfly, "recursive_halving"),
        (O::BCAST, "bine", tree, "binomial"),
        (O::REDUCE, "bine", tree, "binomial"),
        (O::GATHER, "bine", tree, "binomial"),
        (O::SCATTER, "bine", tree, "binomial"),
    ] {
        let (ours, theirs) = (run(operation, name, p, &[]), run(operation, binary, p, &[]));
        assert_eq!((cost(&ours), ours.distance), (cost(&theirs), distance), "{operation} {name}");
        assert!(4 * ours.distance < 3 * theirs.distance, "{operation} {name}");
    }
}

#[test]
fn a_bine_tree_crosses_fewer_borders_between_groups() {
    let crossings = |name| -> usize {
        let groups = |size: u32| Machine::new((0..32).map(|rank| rank / size));
        let outcome = |size| forced(groups(size), name, &Case::new(O::BCAST, 1));
        [3, 5, 6, 7, 11].map(|size| outcome(size).between.messages).iter().sum()
    };
    assert!(crossings("bine") < crossings("binomial"));
}

#[test]
fn the_radix_is_the_base_of_the_rounds() {
    for (p, k, rounds) in [(16, 4, 2), (27, 3, 3), (25, 5, 2), (8, 2, 3), (7, 9, 1)] {
        let (knobs, peers) = ([("knomial_radix", k)], k.min(p) - 1);
        let forwarded = rounds * peers * p / (peers + 1);
        for (operation, name, blocks) in [
            (O::BARRIER, "k_dissemination", 0),
            (O::ALLREDUCE, "recursive_multiplying", rounds * peers * p),
            (O::ALLTOALL, "k_bruck", forwarded),
        ] {
            let expected = [rounds, p * rounds * peers, p * blocks, blocks];
            assert_eq!(cost(&run(operation, name, p, &knobs)), expected, "{name} on {p}");
        }
        let outcome = run(O::ALLTOALLV, "forwarding", p, &knobs);
        let bytes = forwarded * (BLOCK + 8) + rounds * peers * 8;
        assert_eq!((outcome.rounds, outcome.sent[0].bytes), (rounds, bytes));
    }
    // 24 is 4 x 3 x 2. Of 23 ranks, 16 work and 7 rest.
    assert_eq!(cost(&run(O::ALLREDUCE, "recursive_multiplying", 24, &[]))[..2], [3, 24 * 6]);
    assert_eq!(cost(&run(O::ALLREDUCE, "recursive_multiplying", 23, &[]))[..2], [4, 16 * 6 + 14]);
}

#[test]
fn empty_blocks_cost_nothing_and_long_ones_go_directly() {
    let case = Case { uneven: true, ..Case::new(O::ALLTOALLV, 1) };
    let sparse = forced(Machine::one_per_node(16), "sparse", &case);
    assert_eq!((sparse.rounds, sparse.total().bytes), (1, sparse.total().messages * ELEMENT));
    assert!((1..16 * 15 / 2).contains(&sparse.total().messages));
    let long = run(O::ALLTOALLV, "forwarding", 16, &[("segmentsize", BLOCK - 1)]);
    assert_eq!(long.sent[0], Traffic { messages: 6 + 15, bytes: 6 * 8 + 15 * BLOCK });
}

#[test]
fn long_runs_travel_alone_and_a_long_block_in_segments() {
    for (operation, names) in NEWER {
        for name in
            names.split_whitespace().filter(|name| ["swing", "bine", "circulant"].contains(name))
        {
            let count = if *operation == O::ALLREDUCE { 40_000 } else { 10_000 };
            let case = Case { uneven: true, root: 5, ..Case::new(*operation, count) };
            forced(Machine::one_per_node(7), name, &case);
        }
    }
}

#[test]
fn the_default_rules_use_them_where_they_beat_the_older_ones() {
    for (operation, ranks, count, name, older) in [
        (O::ALLGATHERV, 23, 32_768, "circulant", "ring"),
        (O::ALLREDUCE, 12, 2, "recursive_multiplying", "recursive_doubling"),
        (O::ALLREDUCE, 12, 16_384, "swing", "rabenseifner"),
        (O::ALLREDUCE, 35, 8192, "circulant", "rabenseifner"),
        (O::ALLTOALL, 24, 4, "k_bruck", "modified_bruck"),
        (O::BARRIER, 16, 0, "k_dissemination", "bruck"),
        (O::BCAST, 13, 32_768, "circulant", "scatter_allgather"),
        (O::REDUCE, 13, 32_768, "circulant", "rabenseifner"),
        (O::REDUCE_SCATTER_BLOCK, 14, 128, "bine", "recursive_halving"),
    ] {
        let (machine, case) = (Machine::one_per_node(ranks), Case::new(operation, count));
        let chosen = Harness::new(machine.clone()).run(&case);
        assert_eq!(chosen.algorithm(), format!("tuned:{name}"));
        assert!(chosen.time < forced(machine, older, &case).time, "{operation} {name}");
    }
}

component! {
    /// The newer algorithms on one rank, which coll/tuned declines.
    coll, "alone", priority = 0, open = |_: &Host, ()| Ok(Alone)
}

struct Alone;

impl Collectives for Alone {
    type State = ();

    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLGATHER, "bine", allgather::bine),
        algorithm!(ALLGATHER, "circulant", allgather::circulant),
        algorithm!(ALLREDUCE, "recursive_multiplying", allreduce::recursive_multiplying),
        algorithm!(ALLREDUCE, "swing", allreduce::swing),
        algorithm!(ALLREDUCE, "bine", allreduce::bine),
        algorithm!(ALLREDUCE, "circulant", allreduce::circulant),
        algorithm!(ALLTOALL, "k_bruck", alltoall::k_bruck),
        algorithm!(ALLTOALLV, "sparse", alltoall::sparse),
        algorithm!(ALLTOALLV, "forwarding", alltoall::forwarding),
        algorithm!(BARRIER, "k_dissemination", barrier::k_dissemination),
        algorithm!(BCAST, "bine", bcast::bine),
        algorithm!(BCAST, "circulant", bcast::circulant),
        algorithm!(GATHER, "bine", gather::bine),
        algorithm!(REDUCE, "bine", reduce::bine),
        algorithm!(REDUCE, "circulant", reduce::circulant),
        algorithm!(REDUCE_SCATTER, "bine", reduce_scatter::bine),
        algorithm!(REDUCE_SCATTER, "circulant", reduce_scatter::circulant),
        algorithm!(SCATTER, "bine", scatter::bine),
    ];

    fn serves(&self, team: &TeamShape) -> Result<()> {
        match (team.size, team.remote_size) {
            (1, 0) => Ok(()),
            _ => Err(Error::declined("there are other ranks")),
        }
    }
}

#[test]
fn each_serves_one_rank() {
    for &Algorithm { operation, name, .. } in Alone::ALGORITHMS {
        let parameter = format!("coll_alone_{operation}_algorithm");
        let mut harness = Harness::new(Machine::one_node(1).with(&parameter, name));
        for seed in 0..16 {
            let outcome = harness.run(&Case::seeded(operation, 1, seed));
            assert_eq!(outcome.algorithm(), format!("alone:{name}"));
        }
    }
}
