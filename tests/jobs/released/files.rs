//! Files that users have stored. A sample is never edited: a new version of a format gets its own.

use std::collections::BTreeSet;
use std::fs;

use mortise_tests::{Job, Tree, repository};
use serde_json::Value;

fn sample(name: &str) -> Vec<u8> {
    fs::read(repository().join("tests/released/files").join(name)).unwrap()
}

fn with_samples(job: Job, names: &[&str]) -> Job {
    names.iter().fold(job, |job, name| job.file(name, sample(name)))
}

/// With `mca_base_strict`, a name that is no longer known is an error.
fn strictly(words: &str, samples: &[&str]) -> String {
    let job = Tree::installed().tool("mortise", words).env("MORTISE_MCA_mca_base_strict", "1");
    with_samples(job, samples).run().success().quiet().stdout.clone()
}

#[test]
fn files_of_settings_give_the_same_values() {
    for name in ["settings.toml", "settings.conf"] {
        let listing = strictly(&format!("info --parsable --all --tune {name}"), &[name]);
        for value in [
            "btl:value:sm,tcp",
            "btl_sm_eager_limit:value:16384",
            "btl_tcp_use_nagle:value:true",
            "coll_tuned_priority:value:45",
            "coll_tuned_bcast_algorithm:value:binomial",
        ] {
            assert!(listing.contains(&format!(":param:{value}\n")), "{name}: {value}");
        }
    }
}

#[test]
fn rule_files_choose_the_same_algorithms() {
    let open_mpis = "--mca coll_tuned_dynamic_rules_filename";
    for (option, samples) in [
        ("--mca coll_base_rules", &["rules-1.toml"][..]),
        ("--tune", &["tuned.toml", "rules-1.toml"]),
        (open_mpis, &["rules-classic.txt"]),
        (open_mpis, &["rules-open-mpi.json"]),
    ] {
        for (size, algorithm) in [("4095", "tuned:binomial"), ("4096", "tuned:pipeline")] {
            let words = format!("explain -n 4 {option} {} bcast {size}", samples[0]);
            let answer = strictly(&words, samples);
            let choice = answer.lines().last().unwrap();
            assert!(choice.contains(algorithm) && choice.contains("rules-"), "{words}: {choice}");
        }
    }
}

#[test]
fn launch_files_place_the_same_ranks() {
    for (option, name, ranks) in [
        ("--hostfile hostfile.txt printenv PMI_RANK", "hostfile.txt", &["0", "1", "2"][..]),
        ("--rankfile rankfile.txt printenv PMI_RANK", "rankfile.txt", &["0"]),
        ("--app appfile.txt", "appfile.txt", &["0", "3", "3"]),
    ] {
        let job = with_samples(Tree::installed().mpirun(option), &[name]).run();
        assert_eq!(job.success().sorted_lines(), ranks);
    }
}

#[test]
fn portable_data_is_read_and_written_alike() {
    let (tree, name) = (Tree::installed(), "external32.bin");
    let job = |action| tree.mpirun("-n 1").arg(tree.compile("file_portable")).args([action, name]);
    assert_eq!(with_samples(job("read"), &[name]).run().success().stdout, "ok\n");
    let written = job("write").run();
    assert!(fs::read(written.success().folder().join(name)).unwrap() == sample(name));
}

/// The path to each value.
fn paths(value: &Value, path: &str) -> BTreeSet<String> {
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, value)| paths(value, &format!("{path}.{key}"))).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|it| paths(it, &format!("{path}[]"))).collect()
        }
        _ => [path.to_owned()].into(),
    }
}

/// What reads the sample `name` must be able to read `written`.
#[track_caller]
fn assert_extends(name: &str, written: &[u8]) {
    let released = sample(name);
    if name.ends_with(".csv") {
        let heading =
            |file: &[u8]| String::from_utf8_lossy(file).lines().next().unwrap().to_owned() + ",";
        assert!(heading(written).starts_with(&heading(&released)), "{name}: {}", heading(written));
        return;
    }
    let [old, new] =
        [&released, written].map(|text| serde_json::from_slice::<Value>(text).unwrap());
    assert_eq!(old["version"], new["version"], "{name}");
    let (old, new) = (paths(&old, ""), paths(&new, ""));
    assert!(old.is_subset(&new), "{name} had {:?}", old.difference(&new));
}

#[test]
fn results_keep_their_fields() {
    let tree = Tree::installed();
    let bench = "bench -n 2 latency --sizes 8 --iterations 1";
    for (words, name) in [
        (format!("{bench} --json"), "bench-1.json"),
        (format!("{bench} --csv"), "bench-1.csv"),
        ("simulate -n 4 allreduce 8 --json".into(), "simulate-1.json"),
    ] {
        assert_extends(name, tree.tool("mortise", &words).run().success().stdout.as_bytes());
    }

    let variants = "--variant btl=sm,self --variant btl=tcp,self --runs 8 --warmup 0";
    let files = "--json compare-1.json --csv compare-1.csv";
    let compare =
        format!("compare -n 2 {variants} {files} -- bench latency --sizes 8 --iterations 1");
    let monitor = "--mca addon monitor --mca addon_monitor_traffic traffic.csv";
    for (words, names) in [
        (compare, &["compare-1.json", "compare-1.csv"][..]),
        (format!("{bench} {monitor}"), &["traffic.csv"]),
    ] {
        let job = tree.tool("mortise", &words).run();
        for name in names {
            assert_extends(name, &fs::read(job.success().folder().join(name)).unwrap());
        }
    }
}
