//! `mortise explain` and `mpirun --explain`.

use mortise_tests::Tree;

use super::{barriers, section, with_token};

/// `operation component:algorithm calls` for each barrier that ran.
fn barriers_run(report: &str) -> Vec<String> {
    let rows = section(report, "Collectives");
    let rows = rows.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let barriers = rows.filter(|row| row[0] == "barrier");
    barriers.map(|row| format!("{} x{}", row[1].split(':').next().unwrap(), row[2])).collect()
}

#[test]
fn a_priority_decides_what_runs() {
    for (priority, ran) in [(19, "token x3"), (21, "basic x3")] {
        let job = barriers(&format!("--explain --mca coll_basic_priority {priority}")).run();
        assert_eq!(barriers_run(&job.success().stderr), [ran]);
    }
}

#[test]
fn an_info_key_decides_for_one_communicator() {
    for key in ["coll basic", "coll_basic_priority 99", "ompi_comm_coll_preference basic"] {
        let job = barriers("--explain").words(key).run();
        assert_eq!(barriers_run(&job.success().stderr), ["basic x1", "token x3"], "{key}");
    }
}

#[test]
fn the_report_says_what_ran_and_which_settings_did_nothing() {
    let options = "--explain --mca coll_token_laps 3 --mca coll_basic_bcast_algorithm 1 \
        --mca coll_basic_scan_algorithm 1 --mca coll_tuned_priority 90 --mca coll_hcoll_enable 0";
    let job = barriers(options).env("OMPI_MCA_coll_token_laps", "5").run();
    let report = &job.success().stderr;
    assert!(report.starts_with("mortise: what ran on 2 ranks\n"), "{report}");
    assert_eq!(section(report, "Messages"), "  within a node  btl/sm  2 routes\n");
    let words = |title| section(report, title).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        words("Collectives"),
        "barrier token:ring 3 calls highest priority \
         bcast basic:binomial 2 calls 8B to 64B forced by coll_basic_bcast_algorithm"
    );
    let plugins = words("Plugins");
    let ob1 = Tree::installed().prefix().join("lib/mortise/mca_pml_ob1.so");
    assert!(plugins.contains(&format!("pml/ob1 {}", ob1.display())), "{report}");
    assert!(plugins.contains("coll/token /") && plugins.contains("mca_coll_token.so"), "{report}");
    assert!(words("Counters").contains("coll_token_passes 18"), "{report}");
    assert_eq!(
        words("Settings that had no effect"),
        "coll_hcoll_enable = \"0\" (--mca) Mortise has no such parameter \
         coll_tuned_priority = \"90\" (--mca) coll/tuned was not included \
         coll_basic_scan_algorithm = \"1\" (--mca) there was no scan \
         coll_token_laps = \"5\" (environment variable OMPI_MCA_coll_token_laps) \
         coll_token_laps = \"3\" (--mca) beats it"
    );
}

#[test]
fn settings_of_a_framework_that_was_never_needed_did_nothing() {
    for setting in ["osc rdma", "osc_rdma_priority 7"] {
        let job = barriers(&format!("--explain --mca {setting}")).run();
        job.success().says("no osc component was used");
    }
}

#[test]
fn the_forecast_shows_each_bid_and_the_setting_responsible() {
    let options = "-n 8 --mca coll ^sm --mca coll_tuned_priority -1 barrier";
    let job = with_token("mortise", "explain", options).run();
    let forecast = &job.success().quiet().stdout;
    assert!(forecast.starts_with("8 ranks on 1 node\n"));
    let rows = section(forecast, "coll");
    let rows: Vec<_> =
        rows.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "han 35 declined: all ranks are on one node",
        "token 20 chosen",
        "sm - excluded; coll = \"^sm\" (--mca)",
        "tuned -1 withdrawn; coll_tuned_priority = \"-1\" (--mca)",
    ] {
        assert!(rows.iter().any(|known| known == row), "{row}\n{forecast}");
    }
    let messages = "  a rank to itself  btl/self\n  within a node     btl/sm\n";
    assert_eq!(section(forecast, "Messages"), messages);
    assert_eq!(section(forecast, "barrier"), "  any size  token:ring  highest priority\n");
}

#[test]
fn the_forecast_names_the_rule_for_each_size() {
    let rules = "rule-file-version-2\n1\n7 1\n2 2\n0 6 0 0\n5000 3 0 1024\n";
    let forecast = |call: &str| {
        let options = "explain -n 4096 --mca coll_tuned_dynamic_rules_filename r";
        let job = Tree::installed().tool("mortise", options).words(call).file("r", rules).run();
        section(&job.success().stdout, "bcast")
    };
    assert_eq!(forecast("bcast 4 KiB"), "  4KiB  tuned:binomial  rule at r, line 5\n");
    assert_eq!(
        forecast("MPI_Ibcast"),
        "  from 0B     tuned:binomial                      rule at r, line 5
  from 5000B  tuned:pipeline in segments of 1KiB  rule at r, line 6
"
    );
}

#[test]
fn the_forecast_for_several_nodes_is_what_a_job_then_runs() {
    let tree = Tree::installed();
    let forecast = tree.tool("mortise", "explain -n 5 --virtual-nodes 2 barrier").run();
    let job = tree.mpirun("-n 5 --virtual-nodes 2 --explain").arg(tree.compile("barriers")).run();
    assert!(section(&forecast.success().stdout, "barrier").contains(" han:"));
    assert_eq!(barriers_run(&job.success().stderr), ["han x3"]);
    for text in [&forecast.stdout, &job.stderr] {
        let routes = section(text, "Messages");
        assert!(routes.lines().any(|row| row.contains("between nodes") && row.contains("btl/tcp")));
    }
}

#[test]
fn the_forecast_shows_the_levels_of_a_made_up_node() {
    let levels = |options: &str| {
        let explain = Tree::installed().tool("mortise", "explain --synthetic-topology");
        let job = explain.arg("package:2 l3cache:2 core:4").words(options).run();
        section(&job.success().stdout, "Levels inside a node")
    };
    let full = "  package  2 groups of 8 ranks\n  l3cache  4 groups of 4 ranks\n";
    assert_eq!(levels("-n 16 --bind-to core"), full);
    assert_eq!(
        levels("-n 6 --map-by core --bind-to core"),
        "  l3cache  2 groups of 2 to 4 ranks\n"
    );
    assert_eq!(levels("-n 16 --bind-to none"), "");
}

#[test]
fn a_misspelt_operation_or_size_is_refused() {
    let explain = |words| Tree::installed().tool("mortise", words).run();
    explain("explain -n 2 alreduce").exits(2).says("did you mean `allreduce`?");
    explain("explain -n 2 bcast big").exits(2).says("`big` is not a size");
}

#[test]
fn a_call_that_was_handed_down_says_so() {
    let tree = Tree::installed();
    let mpirun = tree.mpirun("-n 4 --virtual-nodes 2 --map-by node --explain");
    let job = mpirun.arg(tree.compile("coll_sm")).arg("wide").run();
    let rows = section(&job.success().stderr, "Collectives");
    let tuned = rows.lines().find(|row| row.contains("allreduce") && row.contains("tuned:"));
    assert!(tuned.is_some_and(|row| row.contains("handed down by han; default rule")), "{rows}");
}
