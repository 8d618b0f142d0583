//! `topo`: every answer is a permutation, and every rank gives the same one each time.

use mortise_abi::topo::{self, Axis, Edge, Place, is_permutation};
use mortise_mca::Overrides;
use mortise_plugin::Result;
use mortise_runtime::local::{Job, Plan};
use mortise_simulator::rng;

use crate::case::{Case, Dial};
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    // A component may serve only one of the two.
    contracts: |_, _, _| {
        ["grid", "graph"].map(|name| Contract { name: name.into(), required: false }).into()
    },
    dials,
    cost: |case| Some(3000 + 100 * case.number("ranks")),
    budget: 6_000_000,
    patience: 100,
    launches: |_| Launch::ALONE,
    run,
};

fn dials(contract: &str) -> Vec<Dial> {
    let is_grid = contract == "grid";
    Dial::applying([
        (true, Dial::number("ranks", "1..=33 48 64 65 128 257 360 1024", 1..=65_536).edge("1")),
        (true, Dial::choice("nodes", "one blocks round_robin uneven each_alone random")),
        (true, Dial::choice("bound", "no yes")),
        (is_grid, Dial::number("axes", "1..=5", 1..=32)),
        (is_grid, Dial::choice("periodic", "none all some")),
        (!is_grid, Dial::number("degree", "1 0 2 3 8", 0..=1024)),
        (!is_grid, Dial::choice("weights", "one mixed zero largest")),
        (true, Dial::SEED),
    ])
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let mca = harness.mca(&[])?;
    let candidates = mca.rank::<topo::Framework>(&Overrides::default())?.candidates;
    let Some(own) = candidates.iter().find(|each| each.name() == harness.subject.name) else {
        return Ok(Verdict::Declined("the settings leave it out".into()));
    };
    let (axes, edges) =
        if case.contract == "grid" { grid(case) } else { (Vec::new(), graph(case)) };
    let (places, job) = (places(case), Job::start(&Plan::new(mca, vec![0; 2]))?);
    let mut answers = Vec::new();
    for rank in job.ranks() {
        let module = match rank.open(own) {
            Err(reason) if reason.is_declined() => return Ok(Verdict::Declined(reason.summary())),
            module => module?,
        };
        for _ in 0..2 {
            answers.push(match module.map(&axes, &edges, &places) {
                Err(reason) if reason.is_declined() => Err(reason.summary()),
                ranks => Ok(ranks?),
            });
        }
    }
    let is_alike = |answer: &Result<_, String>| answer.as_ref().ok() == answers[0].as_ref().ok();
    assert!(answers.iter().all(is_alike), "equal arguments got different answers");
    Ok(answers.swap_remove(0).map_or_else(Verdict::Declined, |ranks| {
        assert!(is_permutation(&ranks, places.len()), "{ranks:?} does not hold each rank once");
        Verdict::Passed
    }))
}

fn places(case: &Case) -> Vec<Place> {
    let (ranks, mut random) = (case.number("ranks"), rng(case.number("seed") as u64, [0]));
    let nodes = Vec::from_iter((0..ranks).map(|rank| match case.word("nodes") {
        "blocks" => rank / (2 + ranks / 8),
        "round_robin" => rank % (2 + ranks / 6),
        "uneven" => (rank + 1).ilog2() as usize,
        "each_alone" => rank,
        "random" => random.usize(..2 + ranks / 5),
        _ => 0,
    }));
    let mut neighbours = vec![Vec::new(); ranks + 2];
    let place = |rank: usize| {
        let earlier: &mut Vec<u32> = &mut neighbours[nodes[rank]];
        earlier.push(rank as u32);
        // How many ranks share a part, from the node to the core.
        let shares =
            if case.is_on("bound") { [ranks, 4, 4, 2, 1, 1] } else { [ranks, 1, 1, 1, 1, 1] };
        Place { parts: shares.map(|share| earlier[(earlier.len() - 1) / share * share]) }
    };
    (0..ranks).map(place).collect()
}

fn grid(case: &Case) -> (Vec<Axis>, Vec<Edge>) {
    let (ranks, mut random) = (case.number("ranks") as u32, rng(case.number("seed") as u64, [1]));
    let mut axes = Vec::from_iter((0..case.number("axes")).map(|_| Axis {
        len: 1,
        periodic: case.word("periodic") == "all"
            || case.word("periodic") == "some" && random.bool(),
    }));
    let mut rest = ranks;
    while let Some(factor) = (2..=rest).find(|factor| rest.is_multiple_of(*factor)) {
        let axis = random.usize(..axes.len());
        axes[axis].len *= factor;
        rest /= factor;
    }
    let (mut stride, mut edges) = (ranks, Vec::new());
    for &Axis { len, periodic } in &axes {
        stride /= len;
        for from in 0..ranks {
            let here = from / stride % len;
            for (step, wraps) in [(len - 1, here == 0), (1, here == len - 1)] {
                let to = from - here * stride + (here + step) % len * stride;
                edges.extend((periodic || !wraps).then_some(Edge { from, to, weight: 1 }));
            }
        }
    }
    (axes, edges)
}

/// It has loops, repeated edges and vertices without any.
fn graph(case: &Case) -> Vec<Edge> {
    let (ranks, mut random) = (case.number("ranks"), rng(case.number("seed") as u64, [2]));
    let edge = |_| Edge {
        from: random.u32(..ranks as u32),
        to: random.u32(..ranks as u32),
        weight: match case.word("weights") {
            "mixed" => random.u32(..1000),
            "zero" => 0,
            "largest" => i32::MAX as u32,
            _ => 1,
        },
    };
    (0..ranks * case.number("degree")).map(edge).collect()
}
