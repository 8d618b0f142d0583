//! The add-ons of `plugins/`.

use std::collections::HashSet;
use std::fs;

use mortise_tests::{Finished, Tree, repository};
use serde_json::Value;

/// Programs that check their own results and use collectives correctly.
const CORRECT: [(&str, &str); 6] = [
    ("api_point_to_point", ""),
    ("api_collectives", ""),
    ("api_communicators", ""),
    ("api_topologies", ""),
    ("window_model", "1 4 created allocated dynamic"),
    ("file_views", "1 3"),
];

fn run(options: &str, program: &str, arguments: &str) -> Finished {
    let tree = Tree::installed();
    tree.mpirun(options).arg(tree.compile(program)).words(arguments).run()
}

fn correct_programs_pass(options: &str) {
    for (program, arguments) in CORRECT {
        let job = run(options, program, arguments);
        assert_eq!(job.success().quiet().stdout, "ok\n", "{program}");
    }
}

/// The words that follow `label` on the line that starts with it.
fn after<'a>(text: &'a str, label: &str) -> Vec<&'a str> {
    let line = text.lines().find_map(|line| line.trim().strip_prefix(label));
    line.unwrap_or_else(|| panic!("no `{label}` in\n{text}")).split_whitespace().collect()
}

#[test]
fn an_add_on_is_loaded_only_when_asked_for() {
    let loaded = |options: &str| {
        let tree = Tree::installed();
        let job = tree.mpirun(&format!("-n 1 -x LD_DEBUG=files {options}"));
        let job = job.arg(tree.compile("addon_allreduces")).run();
        let is_loaded =
            |name: &&str| job.success().stderr.contains(&format!("mca_addon_{name}.so"));
        ["ab", "autotune", "chaos", "exact", "monitor", "verify"]
            .into_iter()
            .filter(is_loaded)
            .collect::<Vec<_>>()
    };
    assert_eq!(loaded(""), [""; 0]);
    assert_eq!(loaded("--mca addon exact --mca addon_chaos_seed 5"), ["chaos", "exact"]);
    let typo = run("-n 1 --mca addon moniter", "addon_allreduces", "");
    typo.failure().says("did you mean `monitor`?");
}

#[test]
fn the_manuals_wrapper_works() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    assert!(read("docs/add-ons.md").contains(&read("tests/plugins/arrivals.rs")));
    let plugin = Tree::installed().plugin("mca_addon_arrivals");
    let job = run(
        &format!("-n 2 --explain --mca coll ^sm --plugin {}", plugin.display()),
        "addon_allreduces",
        "",
    );
    assert!(after(&job.success().stderr, "addon_arrivals_events")[0].parse::<u64>().unwrap() > 256);
}

#[test]
fn one_that_does_nothing_changes_no_choice() {
    let plugin = Tree::installed().plugin("mca_addon_idle");
    let job = run(&format!("-n 2 --explain --plugin {}", plugin.display()), "addon_allreduces", "");
    let report = &job.success().stderr;
    assert!(report.contains("addon/idle") && report.contains("allreduce  sm:"), "{report}");
}

#[test]
fn all_work_together() {
    let options = "-n 3 --mca addon monitor,verify,exact,chaos --mca addon_ab_variants basic";
    assert_eq!(run(options, "addon_allreduces", "").success().stdout, "ok\n");
    assert_eq!(run(options, "addon_sums", "check").success().stdout, "ok\n");
}

#[test]
fn chaos_changes_no_result() {
    correct_programs_pass("-n 3 --mca addon chaos");
    correct_programs_pass(
        "-n 4 --mca btl tcp,self --mca addon_chaos_frame 128 --mca addon_chaos_refusals 60",
    );
}

#[test]
fn chaos_acts_and_nothing_goes_around_it() {
    let explained = |options: &str| {
        let job = run(&format!("-n 2 --explain {options}"), "addon_allreduces", "");
        job.success().stderr.clone()
    };
    let (plain, chaotic) = (explained(""), explained("--mca addon chaos"));
    assert!(plain.contains("sm:") && !chaotic.contains("sm:"), "{plain}{chaotic}");
    for counter in ["addon_chaos_refused", "addon_chaos_delayed"] {
        assert!(after(&chaotic, counter)[0].parse::<u64>().unwrap() > 0);
    }
}

#[test]
fn verify_raises_no_false_alarm() {
    correct_programs_pass("-n 3 --mca addon verify");
    correct_programs_pass("-n 4 --mca addon_verify_against basic");
    // These sums round differently with each algorithm.
    let options = "-n 5 --explain --mca addon_verify_against tuned:ring";
    let job = run(options, "addon_sums", "orders");
    assert_eq!(after(&job.success().stderr, "addon_verify_checked")[0], "45");
    assert!(after(&job.stderr, "addon_verify_compared")[0].parse::<u64>().unwrap() >= 15);
}

#[test]
fn verify_tells_apart_the_ranks_of_two_jobs() {
    run("-n 3 --mca addon verify", "dynamic", "spawn").success().quiet();
}

#[test]
fn verify_names_each_mistake_and_its_ranks() {
    let mistakes = [
        ("root", ["MPI_Bcast: ranks disagree about the root", "rank 1 gave root 2"]),
        ("call", ["rank 0 is in MPI_Allreduce", "rank 1 is in MPI_Barrier"]),
        ("form", ["rank 0 is in MPI_Barrier", "rank 1 is in MPI_Ibarrier"]),
        ("op", ["rank 0 gave MPI_SUM", "rank 1 gave MPI_MAX"]),
        ("count", ["rank 1 sends 12 bytes of MPI_INT", "expects 8 bytes of MPI_INT"]),
        ("type", ["rank 1 sends 4 bytes of MPI_FLOAT", "rank 0 expects 4 bytes of MPI_INT"]),
        ("block", ["rank 1 sends 8 bytes", "rank 2 expects 4 bytes"]),
        ("cut", ["the block of rank 2", "rank 1 gave 8 bytes"]),
        ("neighbor", ["MPI_Neighbor_allgather", "rank 1 sends 8 bytes"]),
        ("inter", ["rank 0 gave MPI_ROOT", "rank 1 gave MPI_ROOT"]),
        ("skip", ["rank 0 is in MPI_Barrier", "rank 1 is in MPI_Finalize"]),
    ];
    for (mistake, [one, other]) in mistakes {
        run("-n 3 --mca addon verify", "addon_mistakes", mistake).failure().says(one).says(other);
    }
    let untyped = run("-n 3 --mca addon_verify_types 0", "addon_mistakes", "type");
    untyped.success().quiet();
}

#[test]
fn verify_names_a_rank_that_never_comes() {
    let job = run("-n 3 --mca addon_verify_timeout 3s", "addon_mistakes", "absent");
    job.failure()
        .says("rank 0 has waited 3s in MPI_Barrier")
        .says("from rank 1 of its communicator");
}

#[test]
fn verify_sees_two_algorithms_disagree() {
    let options = "-n 3 --mca addon_verify_against tuned:ring --mca addon_verify_user_operations 1";
    let job = run(options, "addon_mistakes", "result");
    let complaint = "MPI_Allreduce: `tuned:ring` gives another result";
    assert!(job.failure().stderr.contains(complaint), "{}", job.stderr);
    let typo = run("-n 3 --mca addon_verify_against tunde", "addon_mistakes", "result");
    typo.failure().says("did you mean `tuned`?");
}

#[test]
fn monitor_counts_a_known_pattern() {
    let options =
        "-n 3 --mca addon_monitor_traffic traffic.csv --mca addon_monitor_timeline calls.json";
    let job = run(options, "addon_pattern", "");
    assert_eq!(job.success().stdout, "ok\n");
    let read = |name| fs::read_to_string(job.folder().join(name)).unwrap();
    let traffic = read("traffic.csv");
    let programs: Vec<_> = traffic.lines().filter(|line| !line.starts_with("internal")).collect();
    let expected = [
        "kind,from,to,transfers,bytes",
        "point-to-point,0,1,3,1000",
        "point-to-point,1,2,3,2000",
        "point-to-point,2,0,3,3000",
        "one-sided,0,1,2,80",
        "one-sided,1,2,2,80",
        "one-sided,2,0,2,80",
    ];
    assert_eq!(programs, expected);
    assert_eq!(after(&job.stderr, "2 -> 0"), ["3", "3000"]);
    assert_eq!(after(&job.stderr, "allreduce")[..3], ["64B", "6", "240"]);
    assert_eq!(after(&job.stderr, "file_write")[..3], ["128B", "3", "384"]);
    assert!(!job.stderr.contains("allgather"), "the library's calls count as the program's");

    let timeline: Value = serde_json::from_str(&read("calls.json")).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let sends = events.iter().filter(|event| event["name"] == "send" && event["ph"] == "X");
    let timed = sends.filter(|event| event["ts"].is_f64() && event["dur"].as_f64() > Some(0.0));
    assert_eq!(timed.map(|event| event["args"]["bytes"].as_u64().unwrap()).sum::<u64>(), 6000);
}

#[test]
fn monitor_charges_overlapping_calls_no_more_than_the_run() {
    let job = run("-n 2 --mca addon monitor", "many_receives", "");
    let seconds = |text: &str| mortise_mca::parse_duration(&text.replace('µ', "u")).unwrap();
    let whole = seconds(after(&job.success().stderr, "monitor: calls of 2 ranks in")[0]);
    let receives = after(&job.stderr, "receive");
    assert!(receives[1] == "500" && seconds(receives[3]) <= whole, "{}", job.stderr);
}

#[test]
fn monitor_refuses_a_bad_path_at_the_start() {
    let job = run("-n 2 --mca addon_monitor_timeline missing/calls.json", "addon_pattern", "");
    assert_eq!(job.failure().says("cannot write missing/calls.json").stdout, "");
}

#[test]
fn exact_gives_equal_bits_where_the_default_does_not() {
    let hashes = |options: &str| {
        let job = run(options, "addon_sums", "orders");
        assert_eq!(job.success().stdout.lines().count(), 3);
        job.stdout.lines().map(String::from).collect::<HashSet<_>>()
    };
    assert_eq!(hashes("-n 5").len(), 3);
    let exact = hashes("-n 5 --mca addon exact");
    assert_eq!(exact.len(), 1);
    assert_eq!(exact, hashes("-n 7 --virtual-nodes 3 --mca addon exact"));
    assert_eq!(exact, hashes("-n 6 --mca addon_exact_flat_size 1MiB"));
}

#[test]
fn exact_matches_exact_arithmetic_in_every_reducing_collective() {
    for ranks in [1, 5] {
        let job = run(&format!("-n {ranks} --mca addon exact"), "addon_sums", "check");
        assert_eq!(job.success().quiet().stdout, "ok\n");
    }
    let rounded = run("-n 5", "addon_sums", "check");
    assert!(rounded.failure().stderr.contains(", line "), "no check failed:\n{}", rounded.stderr);
}

#[test]
fn ab_finds_a_planted_slow_algorithm() {
    let plugin = Tree::installed().plugin("mca_coll_planted");
    let options = format!(
        "-n 2 --plugin {} --mca coll_planted_delay 50ms --mca coll_planted_from 1KiB \
         --mca addon_ab_variants planted:quick,planted:slow",
        plugin.display()
    );
    let job = run(&options, "addon_allreduces", "");
    job.success().says("ab: ").says("allreduce on 2 ranks, A = planted:quick, B = planted:slow");
    let (small, large) = (after(&job.stderr, "64B"), after(&job.stderr, "4KiB"));
    assert_eq!([small[0], large[0]], ["30", "30"]);
    assert!(large.ends_with(&["B", "is", "slower"]), "{}", job.stderr);
    let ratio = |row: &[&str]| row[3].parse::<f64>().unwrap();
    assert!(ratio(&small) < ratio(&large), "{}", job.stderr);
}

#[test]
fn ab_takes_several_variants_with_knobs_and_parameters() {
    let plugin = Tree::installed().plugin("mca_coll_planted");
    let options = format!("-n 2 --plugin {} --mca addon_ab_sweep", plugin.display());
    let job = run(
        &format!("{options} coll_planted_delay=1ns,50ms --mca coll_planted_from 1k"),
        "addon_allreduces",
        "",
    );
    let (_, third) =
        job.success().stderr.split_once("C = planted:slow coll_planted_delay=50ms").unwrap();
    assert!(after(third, "4KiB").ends_with(&["C", "is", "slower"]), "{}", job.stderr);

    let knobs = "-n 3 --mca addon_ab_variants tuned:knomial --mca addon_ab_sweep radix=2,3,4";
    let job = run(knobs, "addon_allreduces", "");
    job.success().says("bcast on 3 ranks, A = tuned:knomial radix=2, C = tuned:knomial radix=4");
}

#[test]
fn ab_says_when_it_has_nothing_to_compare() {
    let ab = |options: &str| run(&format!("-n 2 {options}"), "addon_allreduces", "");
    ab("--mca addon ab").failure().says("it has no variants");
    let same = ab("--mca addon_ab_variants basic,basic");
    same.success().says("nothing was compared").says("A and B both run basic:binomial");
    let chosen = ab("--mca addon_ab_variants sm");
    chosen.success().says("B runs sm:auto, which selection chooses anyway");
    let unfit = ab("--mca addon_ab_variants han");
    unfit.success().says("B, `han`, cannot run it").says("all ranks are on one node");
    let other = ab("--mca addon_ab_variants tuned:ring --mca addon_ab_warm_up 100");
    other.success().says("B, `tuned:ring`, cannot run it: the operation has no such algorithm");
    let seldom = ab("--mca addon_ab_variants basic --mca addon_ab_warm_up 100");
    seldom.success().says("allreduce, bcast: no size came 202 times");
    ab("--mca addon_ab_sweep btl_sm_eager_limit=1k").failure().says("is fixed when a job starts");
    ab("--mca addon_ab_sweep coll_sm_flat_sise=1k").failure().says("mean `coll_sm_flat_size`?");
    ab("--mca addon_ab_variants tuned:ring --mca addon_ab_sweep radix=2")
        .failure()
        .says("takes no");
    ab("--mca addon_ab_variants basic,tuned:rign")
        .failure()
        .says("`tuned` has no allreduce algorithm `rign`");
}
