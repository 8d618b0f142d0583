//! `mortise tune`.

use std::fs;
use std::time::Duration;

use mortise_tests::comparison::{BY_SIZE, allreduces, assert_verdicts, compare, planted, read};
use mortise_tests::{Finished, Job, Tree};

use crate::have_the_machine;

/// The budget is only there to be out of the way.
fn tune(options: &str) -> Job {
    let job = Tree::installed().tool("mortise", "tune --time 20min").words(options);
    job.time_limit(Duration::from_secs(600))
}

/// Options under which the plugin with the top priority is slow from 4 KiB to 8 KiB.
fn slow_in_the_middle(ranks: usize) -> String {
    let slowness =
        "--mca coll_planted_delay 300ms --mca coll_planted_from 4k --mca coll_planted_to 8k";
    format!("-n {ranks} {} {slowness}", planted())
}

/// The lines of `--explain` for allreduces of these sizes.
fn explained(options: &str, sizes: &str) -> Vec<String> {
    let job = allreduces(Tree::installed().mpirun(options).arg("--explain"), &format!("1 {sizes}"));
    let job = job.run();
    let (collectives, _) =
        job.success().stderr.split_once("Their steps").unwrap_or((&job.stderr, ""));
    collectives.lines().filter(|line| line.starts_with("  allreduce ")).map(String::from).collect()
}

fn path(job: &Finished, file: &str) -> String {
    job.folder().join(file).display().to_string()
}

#[test]
fn rules_route_around_just_the_sizes_at_which_a_plugin_is_slow() {
    let _alone = have_the_machine();
    let common = slow_in_the_middle(4);
    // A busy machine has real differences between the other algorithms, which are not the subject.
    let only = "--only allreduce --sizes 2k..16k --min-gain 1000 --open-mpi open-mpi.txt";
    let job = tune(&format!("{common} {only}")).run();
    let rules = read(job.success(), "tuned.rules.toml");
    assert!(
        rules.contains("\nversion = 1\n") && rules.contains("ranks = 4, nodes = 1"),
        "{rules}{}",
        job.stderr
    );
    assert!(rules.contains("bytes = \"4KiB..") && rules.contains("..8200B\""), "{rules}");

    let tuned = format!("--tune {}", path(&job, "tuned.toml"));
    let exported =
        format!("--mca coll_tuned_dynamic_rules_filename {}", path(&job, "open-mpi.txt"));
    for (rules, file) in [(&tuned, "tuned.rules.toml, line"), (&exported, "open-mpi.txt, line")] {
        let inside = explained(&format!("{common} {rules}"), "4096 6000 8192");
        let is_rerouted = |line: &String| line.contains(file) && !line.contains("planted:slow");
        assert!(!inside.is_empty() && inside.iter().all(is_rerouted), "{inside:?}");
    }
    let outside = explained(&format!("{common} {tuned}"), "8 4088 8200 100000");
    assert!(outside.len() == 1 && outside[0].contains("planted:slow"), "{outside:?}\n{rules}");

    let comparison = compare(&common, &["", &tuned]).args(["--metric", BY_SIZE]);
    assert_verdicts(&allreduces(comparison, "1 4096").run(), &["baseline", "faster"]);
}

#[test]
fn a_program_narrows_the_tuning_to_its_own_sizes() {
    let _alone = have_the_machine();
    let options =
        format!("{} --min-gain 1000 -o mine.conf --only allreduce", slow_in_the_middle(2));
    let job = allreduces(tune(&options), "1 6144").run();
    let rules = read(job.success(), "mine.rules.toml");
    assert_eq!(rules.matches("use = ").count(), 1, "{rules}");
    assert!(rules.contains(r#"bytes = "4KiB..9KiB""#), "{rules}");
    for said in [
        "MPI_Allreduce",
        "no setting can shorten the run by more",
        "All was tried",
        "--tune mine.conf",
    ] {
        assert!(job.stdout.contains(said), "{}", job.stdout);
    }
}

#[test]
fn a_bad_threshold_is_raised_and_other_settings_are_carried_over() {
    let _alone = have_the_machine();
    let job =
        tune("-n 2 --only transports --min-gain 15 --tune old.conf --mca btl_sm_eager_limit 64k");
    let job = job.file("old.conf", "btl_sm_max_send_size = 64\nbtl_sm_fbox_max = 8\n").run();
    let settings = read(job.success(), "tuned.toml");
    // The third step gains only on messages that are longer than any that the first one timed.
    assert!(settings.contains("btl_sm_max_send_size = \"4KiB\"\n"), "{settings}{}", job.stdout);
    assert!(settings.contains("btl_sm_fbox_max = \"8\"\n") && !settings.contains("eager"));
}

#[test]
fn a_components_own_parameter_is_moved() {
    let _alone = have_the_machine();
    let options = format!("-n 2 {} --only allreduce --sizes 4k --min-gain 1000", planted());
    let slow = "coll_planted_delay = 10ms\ncoll_planted_from = 2k\n";
    let job = tune(&format!("{options} --tune old.conf")).file("old.conf", slow).run();
    let settings = read(job.success(), "tuned.toml");
    assert!(settings.contains("coll_planted_from = \"8KiB\"\n"), "{settings}{}", job.stdout);
}

#[test]
fn time_runs_out_only_at_the_end_of_the_budget() {
    let _alone = have_the_machine();
    let job = Tree::installed().tool("mortise", "tune -n 2 --time 2s").run();
    let (_, rest) = job.success().stdout.split_once("Time ran out after ").unwrap();
    let (seconds, unit) = rest.split_once(' ').unwrap();
    assert!(seconds.parse::<f64>().unwrap() >= 2.0 && unit.starts_with("s,"), "{}", job.stdout);
}

#[test]
fn files_that_gain_nothing_are_not_recommended() {
    let _alone = have_the_machine();
    let job = tune("-n 2 --only allreduce --sizes 2k..4k --min-gain 1000").run();
    assert!(!read(job.success(), "tuned.rules.toml").contains("use = "), "{}", job.stdout);
    assert!(job.stdout.contains("The defaults were not beaten"), "{}", job.stdout);
    assert!(!job.stdout.contains("--tune"), "{}", job.stdout);
}

#[test]
fn a_mistake_is_refused_and_leaves_no_file() {
    let _alone = have_the_machine();
    for (options, complaint) in [
        ("-n 1", "nothing to tune on one rank"),
        ("-n 2 --only sendrecv", "`sendrecv` cannot be tuned"),
        ("-n 2 --mca btl_sm_eagre_limit 1k", "did you mean `btl_sm_eager_limit`?"),
        ("-n 2 -o missing/tuned.toml", "cannot write `missing/tuned.toml`"),
        ("-n 2 -- true", "the program told of no calls"),
    ] {
        let job = tune(options).run();
        assert_eq!(fs::read_dir(job.failure().says(complaint).folder()).unwrap().count(), 0);
    }
}
