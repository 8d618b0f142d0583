//! Mistakes, crashes and Ctrl-C.

use std::fs;

use mortise_tests::comparison::{assert_verdicts, compare, result};
use mortise_tests::{eventually, is_alive};
use rustix::process::Signal;

#[test]
fn a_mistake_is_refused_before_anything_runs() {
    for (options, variant, complaint) in [
        ("", "btl_sm_eagre_limit=1k", "did you mean `btl_sm_eager_limit`?"),
        ("", "btl=tpc,self", "did you mean `tcp`?"),
        ("", "btl=^tpc", "did you mean `tcp`?"),
        ("", "coll_tuned_allreduce_algorithm=rign", "did you mean `ring`?"),
        ("", "btl = tcp", "`btl` cannot stand in a variant"),
        ("", "=tcp", "`=tcp` cannot stand in a variant"),
        ("", "--timeout 4", "`--timeout` cannot stand in a variant"),
        ("", "-n 0", "`-n` must be"),
        ("", "--abi mpcih", "not `mpcih`"),
        ("", "-- -v", "only a variant with `--launcher`"),
        ("--launcher missing/mpiexec", "", "cannot run `missing/mpiexec`"),
        ("--launcher true --metric mpi", "", "`--metric mpi` cannot go with `--launcher`"),
        ("--launcher true --bind-to core", "", "cannot pass the placement on"),
        ("", "--launcher true btl=tcp,self", "a setting of Mortise's cannot go with"),
        ("--sweep -n=1,2 --sweep n=3", "", "`-n` is swept twice"),
        ("", "--bind-to", "`--bind-to` lacks a value"),
        ("", "btl='tcp", "a quote is not closed"),
        ("", "--plugin missing.so", "cannot use a plugin"),
        ("", "--tune missing.conf", "there is no such file"),
        ("--sweep coll_tuned_allreduce_algoritm", "", "did you mean"),
        ("--sweep btl_sm_eager_limit", "", "has no fixed list of values"),
        ("--sweep btl_sm_eager_limit=1k,lots", "", "is not a valid value"),
        ("--metric (", "", "is not a regular expression"),
        ("--time soon", "", "must be a time"),
        ("--varient x", "", "did you mean `--variant`?"),
        ("--html missing/page.html", "", "cannot write `missing/page.html`"),
    ] {
        let job = compare(&format!("-n 1 {options}"), &["", variant]).shell("touch ran").run();
        job.failure().says(complaint);
        assert_eq!(fs::read_dir(job.folder()).unwrap().count(), 0, "{options} {variant}");
    }
    compare("-n 1", &[""]).arg("true").run().exits(2).says("there is nothing to compare");
}

#[test]
fn variants_that_crash_or_hang_fail_while_the_others_go_on() {
    let variants = ["", "-x 'DO=echo oh no >&2; kill -SEGV $$'", "-x 'DO=sleep 600'", "-x DO=:"];
    let job = compare("-n 1 --runs 3 --timeout 5", &variants).shell(r#"eval "$DO""#).run();
    assert_verdicts(job.success(), &["baseline", "failed", "failed", "unclear"]);
    for words in ["SIGSEGV", "| oh no", "passed its time limit"] {
        assert!(job.stdout.contains(words), "{}", job.stdout);
    }
    assert_eq!(result(&job)["variants"][3]["samples"].as_array().unwrap().len(), 3);
}

#[test]
fn a_baseline_that_fails_is_an_error() {
    let job = compare("-n 1 --runs 2", &["-x CODE=3", "-x CODE=0"]).shell("exit $CODE").run();
    assert_verdicts(job.exits(1).says("the baseline `-x CODE=3` failed"), &["failed", "unclear"]);
}

#[test]
fn ctrl_c_prints_what_is_known_and_leaves_nothing_running() {
    let script = "echo >> runs; [ $(wc -l < runs) -lt 7 ] || { echo $$ > pid; exec sleep 600; }";
    let job = compare("-n 1 --warmup 0", &["", ""]).shell(script);
    let pid_file = job.folder().join("pid");
    let running = job.start();
    let pid = || fs::read_to_string(&pid_file).unwrap_or_default();
    assert!(eventually(|| pid().ends_with('\n')));
    running.signal(Signal::INT);
    let job = running.wait();
    assert_verdicts(job.exits(130), &["baseline", "unclear"]);
    assert!(job.stdout.contains("only 3 runs") && job.stdout.contains("Interrupted"));
    assert!(!is_alive(&pid()));
}
