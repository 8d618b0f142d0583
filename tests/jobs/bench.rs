//! `mortise bench`.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use mortise_tests::{Job, Tree};
use serde_json::Value;

fn bench(words: &str) -> Job {
    Tree::installed().tool("mortise", "bench --iterations 1 --samples 1").words(words)
}

#[test]
fn every_benchmark_verifies_its_results() {
    for layout in ["-n 3", "-n 4 --virtual-nodes 2"] {
        let job = bench(layout).words("all --sizes 0,4101 --json");
        let job = job.time_limit(Duration::from_secs(600)).run();
        let report: Value = serde_json::from_str(&job.success().quiet().stdout).unwrap();
        assert_eq!(report["version"], 1);
        let results = report["results"].as_array().unwrap();
        let names: BTreeSet<_> = results.iter().map(|r| r["operation"].as_str().unwrap()).collect();
        // Point-to-point, the collectives in two forms, one-sided and I/O.
        assert_eq!(names.len(), 4 + 2 * 22 + 7 + 4, "{names:?}");
        assert!(results.iter().all(|result| result["seconds"].as_f64().unwrap() > 0.0));
        assert_eq!(fs::read_dir(job.folder()).unwrap().count(), 0, "a file was left");
    }
}

#[test]
fn the_table_names_what_ran() {
    let forced = "--mca btl tcp,self --mca coll_tuned_allreduce_algorithm ring";
    let command = "bench latency -n 2 allreduce --sizes 1k..4k --time 0.001";
    let job = Tree::installed().tool("mortise", command).words(forced).run();
    let words = job.success().stdout.lines().map(|line| line.split_whitespace());
    let ends: Vec<_> = words.filter_map(|mut words| words.next().zip(words.last())).collect();
    let table = |title, via| {
        [(title, "ranks)"), ("size", "via"), ("1KiB", via), ("2KiB", via), ("4KiB", via)]
    };
    assert_eq!(ends, [table("latency", "btl/tcp"), table("allreduce", "tuned:ring")].concat());
}

#[test]
fn a_label_stays_text_in_csv() {
    let job = bench("-n 1 barrier --csv --label").arg(r#"=SUM(1,"2")"#).run();
    let lines: Vec<_> = job.success().stdout.lines().collect();
    assert!(lines.len() == 2 && lines[0].starts_with("version,operation,ranks,"), "{lines:?}");
    assert!(lines[1].starts_with("1,barrier,1,0,1,"), "{lines:?}");
    assert!(lines[1].ends_with(r#",self:local,"'=SUM(1,""2"")""#), "{lines:?}");
    for (label, field) in [("a;=1", "\"a;=1\""), ("a\t=1", "a\t'=1")] {
        let job = bench("-n 1 barrier --csv --label").arg(label).run();
        assert!(job.success().stdout.ends_with(&format!(",{field}\n")), "{}", job.stdout);
    }
}

#[test]
fn bad_input_is_refused() {
    for (words, status, text) in [
        ("alreduce", 2, "did you mean `allreduce`?"),
        ("--sizes 4k..1k", 2, "`4k..1k` is not a size"),
        ("--time nan", 2, "`--time` must be in seconds"),
        ("--samples 0", 2, "`--samples` must be a number"),
        ("--csv --json", 2, "only one of"),
        ("barrier : bcast", 2, "one program"),
        ("-n 1 latency", 1, "`latency` needs two ranks"),
    ] {
        bench(words).run().exits(status).says(text);
    }
    let job = bench("-n 2 write --file precious").file("precious", "data").run();
    assert_eq!(fs::read_to_string(job.failure().folder().join("precious")).unwrap(), "data");
}

#[test]
fn a_tree_s_ranks_have_no_component_linked_in() {
    let prefix = tempfile::tempdir().unwrap();
    let lone = prefix.path().join("bin/mortise");
    fs::create_dir(prefix.path().join("bin")).unwrap();
    // Another thread's child could hold a copy made here open, and it would then not start.
    Job::new("cp").arg(Tree::installed().bin("mortise")).arg(&lone).run().success();
    let job = Job::new(lone).words("bench --as-rank barrier").run();
    assert!(job.failure().stderr.contains("pmi"), "{}", job.stderr);
}
