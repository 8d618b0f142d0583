//! `osc`: accesses under every kind of epoch in a real job, against a model of the windows.

mod model;
mod trial;

use mortise_datatype::Predefined;
use mortise_plugin::Result;
use mortise_simulator::memory::Shape;

use self::model::Model;
use self::trial::{Trial, with_window};
use crate::case::{Case, Dial};
use crate::child::Bench;
use crate::order::{Contract, Verdict};
use crate::suite::{Launch, Suite};

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| {
        Contract::list(
            "put get accumulate get_accumulate fetch_and_op compare_and_swap exclusive_lock",
        )
    },
    dials,
    draws: 4,
    launch: Launch::job,
    run,
};

fn dials(contract: &str) -> Vec<Dial> {
    let moves = ["put", "get", "accumulate", "get_accumulate"].contains(&contract);
    let dials = [
        (true, Dial("window", "allocated created dynamic shared")),
        (moves, Dial("epoch", "fence post_start lock lock_all flush_local request")),
        // Each datatype fits a multiple of six.
        (moves, Dial("count", "6 0 60 1200 18000")),
        // Many accesses in one epoch meet back-pressure.
        (moves, Dial("accesses", "1 3 400")),
        (moves, Dial("target_type", Shape::NAMES)),
        (moves && contract != "get", Dial("origin_type", Shape::NAMES)),
        (contract.starts_with("get"), Dial("result_type", Shape::NAMES)),
        (contract.ends_with("accumulate"), Dial("op", "sum replace xor")),
    ];
    Launch::DIALS.into_iter().chain(Dial::applying(dials)).collect()
}

fn run(bench: &Bench<'_>, case: &Case) -> Result<Verdict> {
    let (runtime, shapes) = (bench.runtime()?, Shape::all(Predefined::Uint32)?);
    let model = Model::new(case, runtime.world().size() as usize, &shapes);
    with_window(bench, model, |trial| match case.word("epoch") {
        "" => contend(trial),
        epoch => move_data(trial, epoch),
    })
}

/// Every rank accesses every window, its own among them.
fn move_data(trial: &Trial<'_>, epoch: &str) -> Result<()> {
    let (model, me) = (&trial.model, trial.me);
    let mut expected = model.before(me);
    trial.at_home(|words| words.copy_from_slice(&expected))?;
    let accesses: Vec<_> = (0..model.ranks).flat_map(|target| model.prepare(me, target)).collect();
    trial.run_epoch(epoch, &accesses)?;
    accesses.iter().for_each(|access| model.check(me, access));
    for origin in 0..model.ranks {
        (0..model.accesses).for_each(|number| drop(model.apply(&mut expected, origin, me, number)));
    }
    trial.at_home(|words| {
        for (at, (found, expected)) in words.iter().zip(&expected).enumerate() {
            assert!(
                found == expected,
                "word {at} of rank {me}'s window is {found:#x}, not {expected:#x}"
            );
        }
    })
}

/// All ranks draw tickets from one counter at once, and no two may get the same.
fn contend(trial: &Trial<'_>) -> Result<()> {
    const TICKETS: usize = 30;
    trial.at_home(|words| words.fill(0))?;
    let mut drawn = [0; TICKETS];
    for ticket in &mut drawn {
        *ticket = trial.draw_ticket()?.into();
    }
    let mut all: Vec<u64> = trial.runtime.world().allgather_words(drawn)?.concat();
    all.sort_unstable();
    for (expected, found) in (0..).zip(all) {
        assert!(found == expected, "a counter gave out {found} in place of {expected}");
    }
    trial.at_home(|_| ())
}
