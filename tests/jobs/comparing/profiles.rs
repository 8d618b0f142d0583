//! `mortise profile`. A sleep gives a time its lower bound; nothing here has an upper one.

use std::path::Path;

use mortise_tests::comparison::{each, planted, result};
use mortise_tests::{Finished, Job, Tree, mpich, repository, require};
use serde_json::{Value, json};

/// `mortise profile` up to its program. It writes `result.json`.
pub fn profile(options: &str) -> Job {
    Tree::installed().tool("mortise", "profile --json result.json").words(options).arg("--")
}

pub fn late_rank(options: &str, how: &str) -> Finished {
    profile(options).arg(Tree::installed().compile("late_rank")).arg(how).run()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// The result, once its times have been seen to add up.
fn checked(job: &Finished) -> Value {
    let report = result(job);
    let sum = |list: &str, field| each(&report[list], field).into_iter().map(number).sum::<f64>();
    let is_near = |a: f64, b: f64| (a - b).abs() < 1e-6;
    let ranks = report["ranks"].as_array().unwrap();
    for run in ranks.iter().chain([&report]) {
        let parts = ["outside", "waiting", "transfer"].map(|part| number(&run[part]));
        assert!(is_near(parts.iter().sum(), number(&run["seconds"])), "{}", job.stdout);
    }
    for mpi in
        [sum("functions", "mpi"), sum("sites", "mpi"), sum("ranks", "mpi") / ranks.len() as f64]
    {
        assert!(is_near(mpi, number(&report["mpi"])), "{}", job.stdout);
    }
    report
}

#[track_caller]
fn site<'a>(report: &'a Value, function: &str) -> &'a Value {
    let mut sites = report["sites"].as_array().unwrap().iter();
    sites.find(|site| site["function"] == function).unwrap_or_else(|| panic!("{report}"))
}

/// Asserts that the one site of `function` is the line of `source` that holds `text`.
#[track_caller]
fn assert_site(report: &Value, function: &str, (source, text): (&Path, &str), caller: &str) {
    let lines = std::fs::read_to_string(source).unwrap();
    let line = 1 + lines.lines().position(|line| line.contains(text)).unwrap();
    let found = &site(report, function)["caller"];
    assert_eq!(found["line"], line, "{found}");
    assert!(found["function"].as_str().unwrap().starts_with(caller), "{found}");
    assert_eq!(Path::new(found["file"].as_str().unwrap()).file_name(), source.file_name());
    assert_eq!(each(&report["sites"], "function").iter().filter(|it| **it == function).count(), 1);
}

#[test]
fn the_late_rank_and_the_place_that_waits_for_it_are_named() {
    let source = repository().join("tests/c/late_rank.c");
    for (options, late, how, function, caller) in [
        ("-n 3", 2, "allreduce", "MPI_Allreduce", "sum_up"),
        ("-n 4 --virtual-nodes 2", 3, "allreduce", "MPI_Allreduce", "sum_up"),
        ("-n 2", 1, "receive", "MPI_Recv", "receive"),
        ("-n 2 --mca btl tcp,self", 1, "threads", "MPI_Recv", "receive"),
    ] {
        let job = late_rank(options, how);
        let report = checked(job.success().quiet());
        assert_site(&report, function, (&source, function), caller);
        assert!(number(&site(&report, function)["longest_wait"]) > 0.2, "{}", job.stdout);
        assert_eq!(site(&report, function)["late_rank"], late, "{}", job.stdout);
        assert!(job.stdout.contains(&format!("Rank {late} comes late to {function}")));
    }
}

#[test]
fn a_loop_of_probes_is_a_wait() {
    let job = late_rank("-n 2", "poll");
    let probes = site(&checked(job.success()), "MPI_Iprobe").clone();
    assert!(number(&probes["waiting"]) > number(&probes["transfer"]), "{}", job.stdout);
}

#[test]
fn a_slow_algorithm_is_transfer_and_is_named() {
    let options = "-n 2 --mca coll_planted_delay 50ms --mca coll_planted_allreduce_algorithm slow";
    let job = profile(&format!("{options} {}", planted()));
    let job = job.arg(Tree::installed().compile("allreduces")).words("3 8 4096").run();
    let report = checked(job.success());
    let mut calls = report["collectives"].as_array().unwrap().clone();
    calls.retain(|calls| calls["operation"] == "allreduce");
    calls.sort_by_key(|calls| calls["bytes"].as_u64());
    let facts = |it: &Value| json!([it["bytes"], it["ranks"], it["algorithm"], it["calls"]]);
    let expected = [8, 4096].map(|bytes| json!([bytes, 2, "planted:slow", 6]));
    assert_eq!(Vec::from_iter(calls.iter().map(facts)), expected);
    assert!(calls.iter().all(|calls| number(&calls["transfer"]) > 0.1), "{}", job.stdout);
    assert!(job.stdout.contains(&format!("mortise tune {options}")), "{}", job.stdout);
}

#[test]
fn autotune_is_advised_for_calls_that_repeat() {
    let advises = |options: &str, calls| {
        let job = profile(&format!("-n 2 --mca coll_planted_delay 1ms {} {options}", planted()));
        let job = job.arg(Tree::installed().compile("allreduces")).words(calls).run();
        job.success().stdout.contains("mpirun --autotune learnt.toml -n 2")
    };
    let slow = "--mca coll_planted_from 1k";
    assert!(advises(slow, "100 4096"));
    assert!(!advises(slow, "5 4096"));
    assert!(!advises("--autotune mine.toml", "400 4096"));
}

#[test]
fn traffic_is_counted_between_ranks_of_the_world() {
    let job = profile("-n 3 --mca addon_monitor_summary 0");
    let report = checked(job.arg(Tree::installed().compile("addon_pattern")).run().success());
    let flows = report["traffic"].as_array().unwrap().iter();
    let of_the_program = flows.filter(|flow| flow["kind"] != "internal");
    let mut flows: Vec<_> = of_the_program
        .map(|it| format!("{} {} {} {}", it["from"], it["to"], it["transfers"], it["bytes"]))
        .collect();
    flows.sort();
    let messages = ["0 1 3 1000", "1 2 3 2000", "2 0 3 3000"];
    let accesses = ["0 1 1 64", "1 2 1 64", "2 0 1 64", "0 2 1 16", "1 0 1 16", "2 1 1 16"];
    let mut expected = [&messages[..], &accesses].concat();
    expected.sort_unstable();
    assert_eq!(flows, expected);
}

#[test]
fn pcontrol_leaves_calls_out() {
    let report = checked(late_rank("-n 2", "paused").success());
    assert_eq!(site(&report, "MPI_Allreduce")["calls"], 2);
    assert_eq!(each(&report["collectives"], "calls"), [2]);
}

#[test]
fn a_job_that_is_killed_or_times_out_keeps_its_profile() {
    for (options, how, status) in [("-n 2", "killed", 137), ("-n 2 --timeout 5", "stuck", 110)] {
        let job = late_rank(options, how);
        let report = checked(job.exits(status));
        assert_eq!(site(&report, "MPI_Allreduce")["calls"], 8, "{}", job.stdout);
        assert!(number(&site(&report, "MPI_Recv")["longest_wait"]) > 0.1, "{}", job.stdout);
        let ended_in = each(&report["ranks"], "ended_in");
        assert!(ended_in[0].as_str().unwrap().starts_with("MPI_Recv in receive"), "{ended_in:?}");
        assert!(ended_in[1].is_null() && report["failure"].is_string());
    }
}

#[test]
fn fortran_and_cpp_callers_are_named() {
    let tree = Tree::installed();
    let run = |wrapper, source: &Path, flags: &[&str]| {
        let program = tree.compile_with(wrapper, source, &format!("sites-{wrapper}"), flags);
        checked(profile("-n 2").arg(program).run().success())
    };
    if require("gfortran") {
        let source = repository().join("tests/fortran/call_sites.f90");
        let report = run("mpifort", &source, &["-g", "-fstack-arrays"]);
        assert_site(&report, "MPI_Iallreduce", (&source, "MPI_Iallreduce"), "modern");
        assert_site(&report, "MPI_Wait", (&source, "MPI_Wait"), "modern");
        assert_site(&report, "MPI_Barrier", (&source, "MPI_Barrier"), "");
        assert_eq!(site(&report, "MPI_Wait")["calls"], 6);
    }
    if require("g++") {
        let source = repository().join("tests/c/call_sites.cpp");
        for flags in [["-g", "-O1"], ["-g", "-rdynamic"]] {
            let report = run("mpicxx", &source, &flags);
            assert_site(&report, "MPI_Barrier", (&source, "().Barrier()"), "grid::Solver::step");
        }
    }
}

#[test]
fn a_stripped_program_of_another_abi_has_addresses() {
    let Some(mpich) = mpich() else { return };
    let script = "cc -s -pthread $SOURCE -I$MPICH/include -L$MPICH/lib -lmpi -Wl,--allow-shlib-undefined \
                  && $MORTISE profile -n 2 --json result.json sh -c './a.out allreduce'";
    let job = Job::new("sh").args(["-c", script]).env("MPICH", mpich);
    let job = job.env("SOURCE", repository().join("tests/c/late_rank.c"));
    let report = checked(job.env("MORTISE", Tree::installed().bin("mortise")).run().success());
    let caller = &site(&report, "MPI_Allreduce")["caller"];
    assert!(caller["file"].as_str().unwrap().ends_with("/a.out"), "{caller}");
    assert!(caller["address"].is_u64() && caller["function"].is_null(), "{caller}");
}

#[test]
fn what_cannot_be_profiled_is_refused() {
    profile("-n 1").run().exits(2).says("no program to run");
    profile("-n 1").arg("true").run().exits(1).says("no rank started MPI");
    let job = profile("-n 1 --html missing/page.html").shell("echo ran").run();
    assert_eq!(job.exits(1).says("cannot write `missing/page.html`").stdout, "");
}
