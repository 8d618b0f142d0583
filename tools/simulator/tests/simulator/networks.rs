//! Networks with a shape, the levels of a node, and runs without payloads.

use std::time::Duration;

use mortise_simulator::{
    Among, Case, ELEMENT, Link, Machine, Model, Operation as O, Outcome, Simulation,
};

use crate::Harness;

const MEGABYTE: usize = 1_000_000 / ELEMENT;

/// A megabyte takes a millisecond on a link, a hop takes a microsecond, and all else is free.
fn plain(shape: &str) -> Model {
    let between = Link { latency: Duration::ZERO, bandwidth: 1e9, overhead: Duration::ZERO };
    let (hop, shape) = (Duration::from_micros(1), shape.into());
    Model { between, hop, shape, copy: 1e15, reduce: 1e15, jitter: 0.0, ..Model::default() }
}

/// Each of the nodes `pairs` sends so many elements to the other.
fn send(shape: &str, pairs: &[(u32, u32)], count: usize) -> Outcome {
    send_over(plain(shape), pairs, count)
}

fn send_over(model: Model, pairs: &[(u32, u32)], count: usize) -> Outcome {
    let machine = Machine::new(pairs.iter().flat_map(|&(from, to)| [from, to]));
    let graph = (0..pairs.len()).flat_map(|pair| [vec![2 * pair + 1], vec![]]).collect();
    let case = Case { among: Among::Graph(graph), ..Case::new(O::NEIGHBOR_ALLGATHER, count) };
    Harness::new(machine.over(model).without_payloads()).run(&case)
}

#[test]
fn latency_is_that_of_the_route() {
    for (shape, from, to, hops) in [
        ("flat", 0, 9, 0),
        ("fat-tree:4x4x4", 0, 3, 0),
        ("fat-tree:4x4x4", 0, 15, 2),
        ("fat-tree:4x4x4", 63, 16, 4),
        ("torus:8x8", 0, 7, 1),
        ("torus:8x4x2", 0, 63, 3),
        ("torus:8x8", 9, 45, 8),
        ("dragonfly:2x4x5", 0, 7, 1),
        ("dragonfly:2x4x5", 0, 8, 3),
        ("dragonfly:2x4x5,global_hops=10", 2, 15, 12),
    ] {
        assert_eq!(send(shape, &[(from, to)], 1).time.as_micros(), hops, "{shape} {from} {to}");
    }
}

#[test]
fn flows_share_the_links_that_they_cross() {
    let across = |by: u32| Vec::from_iter((0..4).map(|node| (node, node + by)));
    for (shape, pairs, milliseconds, busiest) in [
        ("flat", across(4), 1, "node"),
        ("flat", vec![(0, 3), (1, 3), (2, 3)], 3, "node 3 down"),
        ("fat-tree:4x2", across(4), 1, "node"),
        ("fat-tree:4x2,oversubscription=4", across(4), 4, "nodes "),
        ("torus:16", across(4), 4, "node 3 dimension 0+"),
        ("torus:4x4", across(4), 1, "node"),
        ("dragonfly:4x1x3", across(4), 2, "group 0 to 1"),
    ] {
        let Outcome { time, busiest_links, .. } = send(shape, &pairs, MEGABYTE);
        assert_eq!(
            (time.as_millis(), busiest_links[0].busy.as_millis()),
            (milliseconds, milliseconds),
            "{shape}"
        );
        assert!(busiest_links[0].name.starts_with(busiest), "{shape}: {busiest_links:?}");
    }
}

#[test]
fn a_plain_flow_pays_its_latency_and_its_envelope_but_no_handshake() {
    let time = |plain_flows| {
        let model = Model { plain_flows, eager_limit: 0, ..plain("torus:8") };
        let machine = Machine::new([0, 4]).over(model).without_payloads();
        Harness::new(machine).run(&Case::new(O::BCAST, 1000 / ELEMENT)).time.as_nanos()
    };
    assert_eq!(time(true), 4000 + 1000 + 16);
    assert!(time(false) > 3 * 4000 + 1000);
}

#[test]
fn a_handshake_waits_behind_queued_data() {
    // Two rounds of 1 ms. A rank that starts its own megabyte before it answers holds up its neighbour.
    let mean = |send_buffer, link_queue| {
        let time = |seed| {
            let model = Model { send_buffer, link_queue, seed, ..plain("flat") };
            let machine =
                Machine::one_per_node(3).with("coll_tuned_alltoall_algorithm", "pairwise");
            let machine = Machine { skew: Duration::from_micros(100), ..machine.over(model) };
            let case = Case::new(O::ALLTOALL, MEGABYTE);
            Harness::new(machine.without_payloads()).run(&case).time.as_micros()
        };
        (0..8).map(time).sum::<u128>() / 8
    };
    let (free, queued) = (mean(0, 0), mean(1 << 20, 1 << 20));
    assert!(free < 2200 && queued > 2400, "{free} {queued}");
}

#[test]
fn streams_fill_their_links_unless_acknowledgements_wait_behind_data() {
    let time = |pairs: &[(u32, u32)], link_queue| {
        let model = Model { send_buffer: 1 << 20, link_queue, ..plain("flat") };
        send_over(model, pairs, 4 * MEGABYTE).time.as_micros()
    };
    for (pairs, bytes_need) in [(&[(0, 1)][..], 4000), (&[(0, 2), (1, 2)], 8000)] {
        assert!((bytes_need..bytes_need + 100).contains(&time(pairs, 64 << 10)), "{pairs:?}");
    }
    // What node 1 sends fills the queue that node 0's acknowledgements need.
    let crossed = time(&[(0, 1), (0, 1), (0, 1), (1, 2), (1, 3), (1, 4)], 64 << 10);
    let apart = time(&[(0, 5), (0, 5), (0, 5), (1, 2), (1, 3), (1, 4)], 64 << 10);
    assert!(apart < 12_200 && crossed > 12_500, "{apart} {crossed}");
}

#[test]
fn data_that_left_through_a_send_buffer_arrives_whole() {
    for (seed, send_buffer) in (0..).zip([100, 3000, 1 << 20]) {
        let model =
            Model { send_buffer, link_queue: 500, fragments: false, ..Model::erratic(seed) };
        let mut harness = Harness::new(Machine::round_robin(3, 2).over(model));
        for operation in [O::ALLREDUCE, O::ALLTOALL, O::BCAST] {
            harness.run(&Case::new(operation, 2000));
        }
    }
}

#[test]
fn swing_wins_on_a_torus_and_not_on_a_flat_network() {
    let times = |shape: &str| {
        ["swing", "rabenseifner", "recursive_doubling"].map(|name| {
            let machine = Machine::one_per_node(256).with("coll_tuned_allreduce_algorithm", name);
            let machine = machine.over(Model { shape: shape.into(), ..Model::default() });
            let case = Case::new(O::ALLREDUCE, (512 << 10) / ELEMENT);
            Harness::new(machine.without_payloads()).run(&case).time.as_secs_f64()
        })
    };
    let [swing, rabenseifner, doubling] = times("torus:16x16");
    assert!(1.1 * swing < rabenseifner.min(doubling), "{swing} {rabenseifner} {doubling}");
    let [swing, rabenseifner, _] = times("flat");
    assert!(1.01 * swing > rabenseifner, "{swing} {rabenseifner}");
}

#[test]
fn levels_arithmetic_copies_and_skew_cost_time() {
    let time =
        |machine: Machine, case: Case| Harness::new(machine.without_payloads()).run(&case).time;
    let apart = |cpu: usize| {
        let machine = Machine::one_node(2).bound_in("package:2 l3:2 core:2", |rank| rank * cpu);
        time(machine.unwrap(), Case::new(O::BCAST, 1000))
    };
    assert!(apart(1) < apart(2) && apart(2) < apart(4));

    let pair = |model| Machine::one_per_node(2).over(model).with("coll", "basic");
    let (reduce, gather) = (Case::new(O::REDUCE, MEGABYTE), Case::new(O::GATHER, MEGABYTE));
    assert_eq!(time(pair(plain("flat")), reduce.clone()).as_millis(), 1);
    assert_eq!(time(pair(Model { reduce: 0.25e9, ..plain("flat") }), reduce).as_millis(), 1 + 4);
    assert!(
        (5..=6).contains(&time(pair(Model { copy: 0.2e9, ..plain("flat") }), gather).as_millis())
    );

    let late = Machine { skew: Duration::from_millis(10), ..Machine::one_node(32) };
    assert!((8..=10).contains(&time(late, Case::new(O::BARRIER, 0)).as_millis()));
}

#[test]
fn without_payloads_the_same_messages_are_sent() {
    // It carries lengths of its own in scratch memory, here in bulk transfers too.
    let machine = Machine::round_robin(2, 3).with("coll_tuned_alltoallv_algorithm", "forwarding");
    let machine = machine.with("coll_tuned_alltoallv_algorithm_segmentsize", "1MiB");
    let [mut real, mut phantom] = [machine.clone(), machine.without_payloads()].map(Harness::new);
    for &operation in O::ALL {
        let ring = Among::Grid(vec![(6, true)]);
        let among = if operation < O::NEIGHBOR_ALLGATHER { Among::World } else { ring };
        let seeded =
            (0..4).map(|seed| Case { mixed_types: false, ..Case::seeded(operation, 6, seed) });
        let large = Case { uneven: true, ..Case::new(operation, 9000) };
        for case in seeded.chain([large]).map(|case| Case { among: among.clone(), ..case }) {
            let (real, phantom) = (real.run(&case), phantom.run(&case));
            assert_eq!(
                (real.algorithm(), real.sent),
                (phantom.algorithm(), phantom.sent),
                "{case:?}"
            );
        }
    }
}

#[test]
fn a_model_comes_back_from_its_file_and_a_bad_one_is_explained() {
    let model =
        Model { send_buffer: 5000, link_queue: 96 << 10, plain_flows: true, ..plain("torus:4x4") };
    let mut read = Model { jitter: 0.0, ..Model::default() };
    read.read(&model.to_toml()).unwrap();
    assert_eq!(read, model);
    for (text, words) in [
        ("hop = '1us'", "version = 1"),
        ("version = 2", "has version 2"),
        ("version = '1'\nhop = 200", "`hop` must be written like"),
        ("version = 1\n[between]\nbandwith = '1GB/s'", "did you mean `bandwidth`?"),
        ("version = 1\nbetween.bandwidth = '0GB/s'", "`between.bandwidth` must be"),
    ] {
        let error = read.read(text).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    for (shape, words) in [
        ("torus:4x0", "not sizes"),
        ("torus:9999x9999", "more than"),
        ("fat-tree:4x4,oversubscription=3", "1.33 links up"),
        ("dragonfly:4x4", "three sizes"),
    ] {
        let error =
            Simulation::new(&Machine::one_node(1).over(plain(shape))).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}
