//! Settings on their way from the user to the ranks.

use std::collections::BTreeSet;

use mortise_tests::{Job, Tree};

use super::{barriers, token};

#[test]
fn a_misspelt_name_warns_once_with_the_nearest() {
    let program = Tree::installed().compile("barriers");
    let job = Tree::installed().mpirun("-n 3 --mca btl_sm_eager_limt 8k --mca coll ^basci");
    assert_eq!(
        job.arg(&program).run().success().stderr,
        "mortise: warning: unknown parameter `btl_sm_eager_limt`
  asked by: btl_sm_eager_limt = \"8k\" (--mca)
  help:     did you mean `btl_sm_eager_limit`?
mortise: warning: unknown coll component `basci`
  asked by: coll = \"^basci\" (--mca)
  help:     did you mean `basic`?
"
    );
    let strict = Tree::installed().mpirun("-n 1 --mca mca_base_strict 1 --mca coll ^basci true");
    strict.run().failure().says("mortise: error: unknown coll component `basci`");
}

#[test]
fn ranks_warn_of_what_the_launcher_cannot_see() {
    let program = Tree::installed().compile("barriers");
    let hidden = Tree::installed().mpirun("-n 3 env OMPI_MCA_btl_vader_eager_limt=1").arg(&program);
    for job in [hidden, Job::new(&program).env("MORTISE_MCA_btl_sm_eager_limt", "1")] {
        job.run().success().says("did you mean `btl_sm_eager_limit`?");
    }
}

#[test]
fn ranks_with_different_coll_plugins_get_an_error() {
    let program = Tree::installed().compile("barriers");
    let plugin = format!("MORTISE_MCA_mca_base_plugins={}", token().display());
    let job = Tree::installed().mpirun("-n 1").arg(&program).words(": -n 1 env").arg(plugin);
    job.arg(&program).run().failure().says("ranks have different `coll` components");
}

#[test]
fn a_bad_value_stops_the_job_before_it_starts() {
    let job = Tree::installed().mpirun("-n 2 --tune bad.conf echo started");
    let job = job.file("bad.conf", "\r\nbtl_sm_eager_limit = lots\r\n").run();
    job.failure().says(
        "mortise: error: \"lots\" is not a valid value for `btl_sm_eager_limit`
  asked by: bad.conf, line 2
  because:  it is not a whole number of bytes
  help:     give a size ",
    );
    assert_eq!(job.stdout, "");
}

#[test]
fn what_users_of_open_mpi_type_draws_no_warning() {
    let options = "-np 4 -mca coll ^hcoll,tuned --mca btl vader,self --mca pml ^ucx \
        --mca coll_hcoll_enable 0 --mca btl_vader_exclusivity 70000 --mca opal_btl_sm_eager_limit 8k \
        --prtemca rmaps_default_mapping_policy :oversubscribe";
    let job = Tree::installed().mpirun(options).arg(Tree::installed().compile("barriers"));
    job.run().success().quiet();
}

#[test]
fn a_rank_knows_the_source_of_each_value() {
    let job = barriers("--tune t --mca mpi_show_mca_params env,file --mca coll_token_laps 3")
        .file(".config/mortise/mortise.toml", "[coll]\nbasic_priority = 1\ntoken_priority = 1")
        .file("t", "-x OMPI_MCA_pml=ob1\n--mca coll_token_priority 2 --mca coll_token_laps 2")
        .run();
    let user_file = job.folder().join(".config/mortise/mortise.toml");
    job.success()
        .says("[rank 0] coll_token_laps=3 (--mca)\n")
        .says("[rank 0] pml=ob1 (environment variable OMPI_MCA_pml)\n")
        .says("[rank 0] coll_token_priority=2 (")
        .says("t, line 2)\n")
        .says(&format!("[rank 0] coll_basic_priority=1 ({}, line 2)\n", user_file.display()));
    assert!(!job.stderr.contains("(default)"));
}

#[test]
fn verbosity_traces_selection_with_the_rank_on_every_line() {
    let job = barriers("--mca coll_base_verbose component").run();
    job.success()
        .says("[rank 1] coll: token (priority 20) eligible\n")
        .says("[rank 0] coll: tuned not included; coll = \"basic,token\" (--mca)\n")
        .says("[rank 1] coll: barrier of 0 bytes: token:ring, highest priority\n");
    assert!(job.stderr.lines().all(|line| line.starts_with("[rank ")), "{}", job.stderr);
}

#[test]
fn every_framework_says_what_it_found_and_chose_on_each_rank() {
    let (tree, program) = (Tree::installed(), Tree::installed().compile("one_of_each"));
    let listing = tree.tool("mortise", "info --all --parsable").run();
    let names = listing.success().stdout.split(':');
    let frameworks: BTreeSet<_> =
        names.filter_map(|name| name.strip_suffix("_base_verbose")).collect();
    // Only the simulator opens `network`, and by name.
    let job = tree.tool("mortise", "simulate -n 2 --network torus --mca network_base_verbose max");
    let job = job.arg("bcast").run();
    assert!(job.success().stderr.contains("network: found torus"), "{}", job.stderr);
    let is_framework =
        |name: &&str| !["mca", "network"].contains(name) && !name.contains(char::is_whitespace);
    let frameworks: Vec<_> = frameworks.into_iter().filter(is_framework).collect();
    assert!(frameworks.len() >= 11, "{frameworks:?}");
    for framework in frameworks {
        let options = format!("-n 2 --mca addon exact --mca {framework}_base_verbose max");
        let job = tree.mpirun(&options).arg(&program).run();
        let log = &job.success().stderr;
        assert!(log.lines().all(|line| line.starts_with("[rank ")), "{log}");
        // One rank reorders for all.
        for rank in 0..if framework == "topo" { 1 } else { 2 } {
            let start = format!("[rank {rank}] {framework}: ");
            let said: Vec<_> = log.lines().filter_map(|line| line.strip_prefix(&start)).collect();
            assert!(said.iter().any(|line| line.starts_with("found ")), "{framework}: {log}");
            assert!(said.iter().any(|line| line.ends_with(") chosen")), "{framework}: {log}");
        }
    }
}

#[test]
fn a_program_without_a_launcher_logs_as_rank_0_why_components_lost() {
    let job = Job::new(Tree::installed().compile("barriers"));
    let job = job.env("MORTISE_MCA_pmi_base_verbose", "10");
    let job = job.env("MORTISE_MCA_btl_base_verbose", "10").run();
    job.success()
        .says("[rank 0] pmi: pmi1 (priority 50) declined: ")
        .says("[rank 0] btl: tcp (priority 100) outranked; chose self");
    assert!(job.stderr.lines().all(|line| line.starts_with("[rank 0] ")), "{}", job.stderr);
}

#[test]
fn ranks_that_would_choose_differently_get_an_error() {
    let (tree, program) = (Tree::installed(), Tree::installed().compile("barriers"));
    let pair = || tree.mpirun("--plugin").arg(token()).words("-n 1").arg(&program);
    let job = pair().words(": -n 1 -x MORTISE_MCA_coll_token_laps=3").arg(&program).run();
    job.failure()
        .says("ranks disagree about `coll_token_laps`")
        .says("rank 0 has the default, and rank 1 has `3`");
    let job = pair().words("coll basic : -n 1").arg(&program).words("coll basic,token").run();
    job.failure()
        .says("ranks disagree about `coll`")
        .says("rank 0 has `basic`, and rank 1 has `basic,token`");
}

#[test]
fn a_missing_component_is_found_again_on_the_path() {
    let program = Tree::installed().compile("barriers");
    let job =
        |more| Tree::installed().mpirun("-n 2 --mca coll basic,token").words(more).arg(&program);
    job("")
        .run()
        .failure()
        .says("cannot use coll component `token`")
        .says("mca_coll_token.so was not found in");
    let plugin = std::fs::read(token()).unwrap();
    let found = job("--mca mca_base_component_path mine").file("mine/mca_coll_token.so", plugin);
    found.run().success().quiet();
}
