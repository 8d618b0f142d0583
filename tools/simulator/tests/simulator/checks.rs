//! The simulator itself: it catches planted faults, and its figures can be worked out by hand.

use std::time::Duration;

use mortise_sdk::coll::{Algorithm, Allreduce, Barrier, Bcast, Coll, Collectives};
use mortise_sdk::{Host, Result, algorithm, component};
use mortise_simulator::{Arithmetic, Case, Link, Machine, Model, Operation, Simulation, Traffic};

use crate::Harness;

component! {
    /// Algorithms with planted faults.
    coll, "faulty", priority = -1, open = |_: &Host, ()| Ok(Faulty)
}

struct Faulty;

impl Collectives for Faulty {
    type State = ();
    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLREDUCE, "own_first", own_first),
        algorithm!(BARRIER, "idle", async |_, _: Barrier| Ok(())),
        algorithm!(BARRIER, "all_wait", all_wait),
        algorithm!(BCAST, "short", short),
        algorithm!(BCAST, "twice", twice),
    ];
}

/// Each rank starts from its own operand, and so in an order of its own.
async fn own_first<'a>(cx: Coll<'a>, Allreduce { send, receive, op }: Allreduce<'a>) -> Result<()> {
    let theirs = cx.scratch(send.len())?;
    cx.copy(send, receive)?;
    for distance in 1..cx.size() {
        cx.exchange(send, cx.behind(distance), theirs, cx.ahead(distance)).await?;
        cx.reduce(op, receive, theirs, receive).await?;
    }
    Ok(())
}

async fn all_wait(cx: Coll<'_>, _: Barrier) -> Result<()> {
    cx.receive(cx.scratch(0)?, cx.behind(1)).await
}

async fn linear<'a>(cx: Coll<'a>, Bcast { data, root }: Bcast<'a>, copies: usize) -> Result<()> {
    if cx.rank() != root {
        return cx.receive(data, root).await;
    }
    for distance in (0..copies).flat_map(|_| 1..cx.size()) {
        cx.send(data, cx.ahead(distance)).await?;
    }
    Ok(())
}

async fn short<'a>(cx: Coll<'a>, call: Bcast<'a>) -> Result<()> {
    linear(cx, Bcast { data: call.data.slice(..call.data.len() - 1), ..call }, 1).await
}

async fn twice<'a>(cx: Coll<'a>, call: Bcast<'a>) -> Result<()> {
    linear(cx, call, 2).await
}

#[test]
fn each_planted_fault_is_caught() {
    let allreduce = |arithmetic| Case { arithmetic, ..Case::new(Operation::ALLREDUCE, 50) };
    let (barrier, bcast) = (Case::new(Operation::BARRIER, 0), Case::new(Operation::BCAST, 5));
    let faults = [
        ("own_first", allreduce(Arithmetic::NonCommutative), "rank 1 has a wrong receive buffer"),
        ("own_first", allreduce(Arithmetic::FloatSum), "have results with different bits"),
        ("idle", barrier.clone(), "left a barrier before"),
        ("all_wait", barrier, "deadlock: rank 0 and 3 more wait"),
        ("short", bcast.clone(), "rank 1 has a wrong receive buffer: element 4 of block 0"),
        ("twice", bcast, "a message to rank 1 was never received"),
    ];
    for (algorithm, case, words) in faults {
        let machine = Machine::one_node(4).with("coll_faulty_priority", 0);
        let machine = machine.with(&format!("coll_faulty_{}_algorithm", case.operation), algorithm);
        let mut simulation = Simulation::new(&machine).unwrap();
        let error = simulation.run(&case).unwrap_err().summary();
        assert!(error.contains(words), "{algorithm}: {error}");
        assert!(simulation.run(&case).unwrap_err().message().contains("after a failure"));
    }
}

/// One byte a nanosecond, so that a frame's header hardly shows.
fn slow(latency: u64, overhead: u64) -> Link {
    let [latency, overhead] = [latency, overhead].map(Duration::from_micros);
    Link { latency, bandwidth: 1e9, overhead }
}

fn linear_bcast(nodes: &[u32]) -> mortise_simulator::Outcome {
    let model = Model { inside: slow(3, 1), between: slow(50, 2), jitter: 0.0, ..Model::default() };
    let machine = Machine::new(nodes.iter().copied()).over(model);
    let machine = machine.with("coll_tuned_bcast_algorithm", "basic_linear");
    Harness::new(machine).run(&Case::new(Operation::BCAST, 2500))
}

#[test]
fn modelled_time_is_overhead_latency_and_a_shared_link() {
    // Inside a node both ends copy the 10 000 bytes.
    assert_eq!(linear_bcast(&[0, 0]).time.as_micros(), (1 + 10) + 3 + (1 + 10));
    assert_eq!(linear_bcast(&[0, 1]).time.as_micros(), 2 + 50 + 10 + 2);
    assert_eq!(linear_bcast(&[0, 1, 2, 2]).time.as_micros(), 2 + 50 + 3 * 10 + 2);
    let three = linear_bcast(&[0, 1, 2, 2, 0]);
    assert_eq!(three.between, Traffic { messages: 3, bytes: 30_000 });
    assert_eq!((three.inside, three.rounds), (Traffic { messages: 1, bytes: 10_000 }, 1));
}

#[test]
fn a_seed_fixes_the_order_of_delivery_and_no_order_changes_a_sum() {
    let case = Case { arithmetic: Arithmetic::FloatSum, ..Case::new(Operation::ALLREDUCE, 99) };
    let run = |seed| Harness::new(Machine::round_robin(3, 3).over(Model::erratic(seed))).run(&case);
    let (first, again, other) = (run(1), run(1), run(2));
    assert_eq!(first.time, again.time);
    assert_ne!(first.time, other.time);
    assert_eq!(first.digest, other.digest);
}
