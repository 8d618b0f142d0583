//! `mortise record` and `calibrate`, and `simulate`, `compare` and `tune` on what they write.

use std::fs;
use std::path::Path;

use mortise_tests::{Finished, Job, Tree, repository};
use serde_json::Value;

fn mortise(words: &str) -> Job {
    Tree::installed().tool("mortise", words)
}

/// Its folder holds the trace.
fn record(ranks: u32, mode: &str) -> Finished {
    let job = mortise(&format!("record -n {ranks} -o . --"));
    let job = job.arg(Tree::installed().compile("recorded")).arg(mode).run();
    job.success().says(&format!("on {ranks} ranks"));
    job
}

fn on_trace(words: &str, trace: &Path) -> Job {
    mortise(words).arg("--replay").arg(trace)
}

fn replay(words: &str, trace: &Finished) -> Value {
    let job = on_trace(&format!("simulate --json {words}"), trace.folder()).run();
    serde_json::from_str::<Value>(&job.success().stdout).unwrap()["runs"][0].take()
}

/// How many calls of `function` a run has, and their milliseconds.
fn calls(run: &Value, function: &str) -> (u64, f64) {
    let own = || run["calls"].as_array().unwrap().iter().filter(|it| it["function"] == function);
    let sum = |field: &str| own().map(|it| it[field].as_u64().unwrap()).sum::<u64>();
    (sum("calls"), sum("nanoseconds") as f64 / 1e6)
}

#[test]
fn every_kind_of_message_replays_as_it_matched() {
    let run = replay("-N 1 --between 1000,0.1,0", &record(4, "messages"));
    let link = &run["busiest_links"][0];
    assert_eq!(link["name"], "node 0 down");
    assert!((3_000_000..3_003_000).contains(&link["bytes"].as_u64().unwrap()), "{link}");
    // Three megabytes at 0.1 GB/s cannot take less.
    assert!(run["modelled_nanoseconds"].as_u64().unwrap() >= 30_000_000);
    assert_eq!(["MPI_Waitany", "MPI_Mrecv", "MPI_Ssend"].map(|it| calls(&run, it).0), [15, 3, 3]);
}

#[test]
fn every_kind_of_collective_replays_with_other_algorithms() {
    let trace = record(6, "collectives");
    for words in ["-N 2", "-N 1 --mca coll_tuned_alltoallv_algorithm forwarding"] {
        let algorithms = replay(words, &trace)["algorithms"].to_string();
        for operation in
            "allreduce gatherv scatter reduce_scatter exscan neighbor_alltoall".split(' ')
        {
            assert!(
                algorithms.contains(&format!("\"{operation} by ")),
                "{operation}: {algorithms}"
            );
        }
        assert!(algorithms.contains("bcast by inter:"), "{algorithms}");
        assert_eq!(algorithms.contains("tuned:forwarding"), words.contains("forwarding"));
    }
}

#[test]
fn computation_is_replayed_and_waiting_is_worked_out() {
    let run = replay("", &record(3, "uneven"));
    // Processor time is at least what the program has counted, however busy the machine is.
    assert!(run["modelled_nanoseconds"].as_u64().unwrap() >= 49_000_000, "{run}");
    assert!(calls(&run, "MPI_Test").1 > 0.0 && calls(&run, "MPI_Barrier").1 >= 19.0, "{run}");
}

#[test]
fn a_look_at_a_request_that_has_ended_is_a_wait() {
    let run = replay("", &record(2, "relay"));
    assert!(run["modelled_nanoseconds"].as_u64().unwrap() >= 59_000_000, "{run}");
}

#[test]
fn what_cannot_be_replayed_is_named() {
    let trace = record(2, "window");
    trace.says("2  MPI_Put").says("4  MPI_Win_fence");
    on_trace("simulate", trace.folder())
        .run()
        .success()
        .says("count as computation")
        .says("MPI_Put");
}

#[test]
fn a_bad_trace_is_a_clear_error_and_none_is_overwritten() {
    let trace = record(2, "transpose");
    let again = mortise("record -n 2 -o").arg(trace.folder()).words("-- true").run();
    again.failure().says("holds a trace already");
    let file = trace.folder().join("rank-1.trace");
    let whole = fs::read(&file).unwrap();
    let mut changed = whole.clone();
    changed[whole.len() / 2] ^= 1;
    for (bytes, words) in [(&whole[..whole.len() - 1], "cut short"), (&changed, "damaged")] {
        fs::write(&file, bytes).unwrap();
        on_trace("simulate", trace.folder()).run().failure().says("rank-1.trace").says(words);
    }
    fs::remove_file(&file).unwrap();
    on_trace("simulate", trace.folder()).run().failure().says("from all the job's hosts");
}

#[test]
fn a_stored_trace_and_a_stored_model_keep_their_meaning() {
    let samples = repository().join("tests/released/files");
    let job = on_trace("simulate -N 1 --timeline calls.json", &samples.join("trace-1"));
    let job = job.arg("--network").arg(samples.join("network-1.toml")).run();
    assert!(job.success().stdout.contains("4 ranks in 4 nodes of torus:2x2"), "{}", job.stdout);
    let timeline: Value =
        serde_json::from_slice(&fs::read(job.folder().join("calls.json")).unwrap()).unwrap();
    let slices = timeline["traceEvents"].as_array().unwrap().iter();
    let allreduces =
        slices.filter(|it| it["name"] == "MPI_Allreduce" && it["args"]["bytes"] == 256 << 10);
    assert_eq!(allreduces.count(), 4 * 10);
}

#[test]
fn compare_and_tune_judge_a_replay_on_other_networks_too() {
    let trace = repository().join("tests/released/files/trace-1");
    let slow = "-N 1 --between 1000,0.1,100";
    let sweep =
        "--sweep coll_tuned_allreduce_algorithm=basic_linear --fail-if-slower 5 --json out.json";
    let job = on_trace(&format!("compare {slow} {sweep}"), &trace).run();
    job.exits(1).says("is slower than");
    let results: Value =
        serde_json::from_slice(&fs::read(job.folder().join("out.json")).unwrap()).unwrap();
    let judgement = &results["variants"][1]["against_baseline"];
    assert_eq!((&judgement["verdict"], &judgement["holds"]), (&"slower".into(), &true.into()));

    // A slower network costs more than the tolerance only once its bandwidth is halved.
    let job = on_trace("compare -N 1 --between 0,20,0 --tolerance 2", &trace);
    let job = job.args(["--variant", "", "--variant", "--between 0,15,0"]).run();
    assert!(job.success().stdout.contains("slower with half the bandwidth"), "{}", job.stdout);

    let poor = job.folder().join("poor.toml");
    fs::write(&poor, "version = 1\nallreduce = [{ use = \"basic_linear\" }]\n").unwrap();
    let plain = format!("{slow} --mca coll_tuned_dynamic_rules_filename {}", poor.display());
    let tuning = on_trace(&format!("tune {plain}"), &trace).run();
    assert!(tuning.success().stdout.contains("faster. With latency"), "{}", tuning.stdout);
    let variant = format!("--tune {}", tuning.folder().join("tuned.toml").display());
    let job = on_trace(&format!("compare {plain}"), &trace)
        .args(["--variant", "", "--variant", &variant])
        .run();
    assert!(job.success().stdout.contains("faster  holds"), "{}", job.stdout);
}

#[test]
fn calibrate_writes_a_model_that_simulate_takes() {
    let job = mortise("calibrate -n 2 --virtual-nodes 2 --mca btl_tcp_eager_limit 24KiB").run();
    let file = job.success().folder().join("network.toml");
    let text = fs::read_to_string(&file).unwrap();
    assert!(
        text.contains("not measured: shape, hop, link_queue, [inside].")
            && text.contains("\"24KiB\""),
        "{text}"
    );
    mortise("simulate -n 4 -N 1 bcast --network").arg(file).run().success().quiet();
    mortise("calibrate -n 1").run().failure().says("with one rank");
}

#[test]
fn simulate_takes_chaos_and_lists_of_values_and_names_unused_btls() {
    mortise("simulate -n 9 -N 2 --mca addon chaos allreduce 8 16KiB").run().success().quiet();
    let job =
        mortise("simulate -n 4 --mca btl tcp,self --sweep pml_ob1_eager_credit=0,1MiB bcast").run();
    job.success().says("`btl` is not used");
    assert_eq!(job.stdout.lines().count(), 2 + 2, "{}", job.stdout);
    mortise("simulate --network tours:4x4 bcast").run().failure().says("did you mean `torus`?");
    mortise("simulate -N 1 --network torus:4x4 bcast").run().failure().says("it has 16 nodes");
    let job = mortise("simulate -n 3 --nodes places bcast")
        .file("places", "\u{feff}0, 7\r\n7 # last\r\n");
    assert!(job.run().success().stdout.contains("3 ranks in 2 nodes"));
    let job = mortise("simulate -n 2 -N 1 --network old.toml bcast");
    let job = job.file("old.toml", "version = 1\rshape = 'torus:2x2'\r").run();
    assert!(job.success().stdout.contains("of torus:2x2"), "{}", job.stdout);
}

#[test]
fn a_list_of_nodes_may_come_from_a_table_or_a_script() {
    let run = |list: &str| mortise("simulate -n 3 --nodes places bcast").file("places", list).run();
    for list in ["\"0\",\"12\",\"12\"\n", "0.000e+00\n1.200e+01\n12\n"] {
        assert!(run(list).success().stdout.contains("3 ranks in 2 nodes"), "{list}");
    }
    for word in ["1.000", "1.5e0", "-1", "NaN", "node"] {
        run(&format!("0\n{word}\n1\n")).failure().says("places, line 2").says("whole numbers");
    }
}

#[test]
fn options_are_swept_and_slips_are_named() {
    let job = mortise("simulate -n 4 --sweep -N=1,2 --sweep --map-by=slot,node bcast").run();
    assert_eq!(job.success().stdout.lines().count(), 2 + 4, "{}", job.stdout);
    for sweep in ["n=2,4", "bind-to=core"] {
        let job = mortise(&format!("simulate --sweep {sweep} bcast")).run();
        job.exits(2).says("cannot be swept here").says("sweep -N, --map-by, or a parameter");
    }
    mortise("simulate -n 4 --mca network torus bcast").run().success().says("with `--network`");
    mortise("simulate --skew 20 bcast").run().exits(2).says("write it like 20us");
    mortise("record -n 1 -o trace -- true").run().failure().says("did not start MPI");
}
