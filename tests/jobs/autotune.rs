//! `mpirun --autotune`.

use std::fs;

use mortise_tests::comparison::{allreduces, planted, read};
use mortise_tests::{Finished, Job, Tree};

/// The plugin with the top priority takes 20 ms for an allreduce.
fn slowed(options: &str) -> Job {
    let slowness = "--mca coll_planted_delay 20ms --mca coll_planted_from 1k";
    Tree::installed().mpirun(&format!("--explain {} {slowness} {options}", planted()))
}

fn program(options: &str, arguments: &str) -> Finished {
    let tree = Tree::installed();
    let job =
        tree.mpirun(&format!("--autotune rules.toml --mca addon_autotune_budget 100 {options}"));
    job.arg(tree.compile("autotune")).words(arguments).run()
}

/// The lines of `--explain` for the program's own calls of `operation`.
fn ran<'a>(job: &'a Finished, operation: &str) -> Vec<&'a str> {
    let (_, report) = job.success().stderr.split_once("what ran").unwrap();
    let calls = report.split("Their steps").next().unwrap();
    calls.lines().filter(|line| line.starts_with(&format!("  {operation} "))).collect()
}

fn calls_with(lines: &[&str], text: &str) -> u64 {
    let count = |line: &&str| line.split_whitespace().nth(2).unwrap().parse::<u64>().unwrap();
    lines.iter().filter(|line| line.contains(text)).map(count).sum()
}

#[test]
fn a_poor_choice_is_dropped_and_a_second_job_starts_from_the_winner() {
    let first = allreduces(slowed("-n 3 --autotune rules.toml"), "500 4096").run();
    let lines = ran(&first, "allreduce");
    assert!(calls_with(&lines, "pinned by autotune") >= 200, "{}", first.stderr);
    assert!(calls_with(&lines, "planted:slow") < 20, "{}", first.stderr);
    assert!(calls_with(&lines, "planted:quick") > 0, "a third party's algorithm was not tried");
    first.says("was planted:slow").says("Learning cost").says("the rules are in");
    let rules = read(&first, "rules.toml");
    assert!(rules.contains(r#"bytes = "4KiB..8KiB", form = "blocking""#), "{rules}");

    let again = |options| allreduces(slowed(options).file("rules.toml", &rules), "50 5000").run();
    let second = again("-n 3 --autotune rules.toml");
    let lines = ran(&second, "allreduce");
    assert_eq!((calls_with(&lines, "pinned by"), calls_with(&lines, "planted:slow")), (49, 0));
    assert_eq!(read(second.says("from the file"), "rules.toml"), rules);
    let as_rules = again("-n 3 --mca coll_base_rules rules.toml");
    assert_eq!(calls_with(&ran(&as_rules, "allreduce"), "rules.toml, line"), 50);
}

#[test]
fn forced_algorithms_and_the_users_rules_are_left_alone() {
    let rules = "version = 1\nallreduce = [{ bytes = \"..100\", use = \"tuned:ring\" }]";
    let run = |options: &str| {
        let job = Tree::installed()
            .mpirun("-n 3 --explain --autotune learnt.toml --mca addon_autotune_budget 100")
            .words(options);
        allreduces(job.file("mine.toml", rules), "600 120 80").run()
    };
    let forced = run("--mca coll_tuned_allreduce_algorithm ring");
    let lines = ran(&forced, "allreduce");
    assert_eq!((lines.len(), calls_with(&lines, "forced by coll_tuned")), (1, 1200), "{lines:?}");
    // The two sizes are of one class, which is pinned before the second comes.
    let ruled = run("--mca coll_base_rules mine.toml");
    let lines = ran(&ruled, "allreduce");
    assert_eq!(calls_with(&lines, "mine.toml, line 2"), 600, "{lines:?}");
    assert!(calls_with(&lines, "pinned by autotune") > 0, "{lines:?}");
}

#[test]
fn ranks_agree_in_all_forms_and_orders() {
    for options in
        ["-n 5 --virtual-nodes 2", "-n 3 --mca addon chaos", "-n 4 --mca addon verify,monitor"]
    {
        let job = program(&format!("--explain {options}"), "forms 800");
        assert_eq!(job.success().stdout, "ok\n");
        for operation in ["allreduce", "alltoallv", "bcast"] {
            assert!(calls_with(&ran(&job, operation), "pinned by") > 0, "{}", job.stderr);
        }
        let rules = read(&job, "rules.toml");
        for form in ["\"blocking", "\"nonblocking", "\"persistent"] {
            assert!(rules.contains(form), "{rules}");
        }
    }
}

#[test]
fn ranks_that_give_different_lengths_get_an_error() {
    for options in ["-n 3", "-n 4 --virtual-nodes 2"] {
        program(options, "unequal 400").failure().says("different lengths to one collective");
    }
}

#[test]
fn brief_communicators_learn_from_each_other() {
    let job = program("-n 4 --explain", "brief 40");
    assert!(calls_with(&ran(&job, "allreduce"), "pinned by") > 0, "{}", job.stderr);
}

#[test]
fn float_sums_keep_their_bits_on_request() {
    let kept = program("-n 5 --explain --mca addon_autotune_float_sums false", "sums 100");
    assert!(calls_with(&ran(&kept, "allreduce"), "tried by") >= 100, "{}", kept.stderr);
    assert!(!kept.stderr.contains("rounded differently"), "{}", kept.stderr);
    assert!(program("-n 5", "sums 100").failure().stderr.contains("memcmp"));
    let tree = Tree::installed();
    let job =
        tree.mpirun("-n 2 --autotune rules.toml").arg(tree.compile("autotune")).words("sums 30");
    job.run().success().says("may have rounded differently");
}

#[test]
fn jobs_share_a_file_and_keep_what_the_user_wrote_there() {
    let own =
        "\u{feff}version = 1\r\n[[allreduce]] # for the old switch\r\nuse = \"tuned:ring\"\r\n";
    let holder = Job::new("true").file("rules.toml", own).run();
    let path = holder.folder().join("rules.toml");
    let start = |bytes| {
        let job = Tree::installed().mpirun("-n 2 --autotune").arg(&path);
        allreduces(job, &format!("60 {bytes}")).start()
    };
    for job in [64, 128, 256, 512].map(start) {
        job.wait().success().says("was tuned:ring");
    }
    let rules = fs::read_to_string(&path).unwrap();
    assert_eq!(rules.matches("beat = ").count(), 4, "{rules}");
    assert!(
        rules.contains("# for the old switch") && rules.ends_with("{ use = \"tuned:ring\" },\n]\n")
    );
    assert_eq!(
        fs::read_dir(holder.folder())
            .unwrap()
            .filter(|it| {
                it.as_ref().unwrap().file_name().to_string_lossy().starts_with(".mortise-")
            })
            .count(),
        0
    );
}

#[test]
fn a_file_that_it_cannot_use_stops_the_job_at_its_start() {
    for (name, content, complaint) in [
        ("missing/rules.toml", "", "cannot write"),
        ("rules.toml", "version = 1\nalreduce = []", "did you mean `allreduce`?"),
        ("rules.toml", "1\n2\n1\n4\n1\n0 4 0 0\n", "in Mortise's own format"),
    ] {
        let job = Tree::installed().mpirun("-n 2 --autotune").arg(name).file("rules.toml", content);
        let job = allreduces(job, "60 8").run();
        assert_eq!(job.failure().says(complaint).stdout, "");
        assert_eq!(read(&job, "rules.toml"), content);
    }
}
