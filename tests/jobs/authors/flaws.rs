//! The kit catches each planted flaw, shrinks it, and prints a command that repeats it.

use super::*;

fn flawed(options: &str) -> Job {
    let job = Tree::installed().tool("mortise", "check");
    job.arg(Tree::installed().plugin("mca_coll_flawed")).words(options)
}

/// Gives the case that the kit names, after running the command that it prints.
#[track_caller]
fn caught(check: Job, symptom: &str) -> String {
    let report = check.run();
    assert_holds(&report.exits(1).stdout, symptom);
    let field =
        |label| report.stdout.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap();
    let command = field("repeat:").trim().strip_prefix("mortise").unwrap();
    let again = Tree::installed().tool("mortise", command).run();
    assert_holds(&again.exits(1).stdout, symptom);
    assert!(
        command.contains(" --case ") && again.stdout.contains(field("case:")),
        "{}",
        again.stdout
    );
    field("case:").trim().to_owned()
}

#[track_caller]
fn caught_flaw(flaw: &str, symptom: &str) -> String {
    caught(flawed(&format!("--mca coll_flawed_flaw {flaw}")), symptom)
}

#[test]
fn without_a_flaw_it_passes_though_it_is_off_by_default() {
    assert_holds(&flawed("--cases 40").run().success().stdout, "coll/flawed passed 120 cases");
}

#[test]
fn a_node_leader_that_forwards_the_wrong_block() {
    let case = caught_flaw("wrong_block", "has a wrong receive buffer");
    assert_eq!(case, "allgather:leaders,ranks=3,nodes=round_robin");
}

#[test]
fn cutting_by_count_rather_than_bytes() {
    let case = caught_flaw("cut_by_count", "coll/flawed FAILED");
    assert!(case.contains("mixed_types=yes"), "{case}");
}

#[test]
fn swapping_operands_that_do_not_commute() {
    let case = caught_flaw("swapped_operands", "has a wrong receive buffer");
    assert_eq!(case, "allreduce:chain,ranks=2,op=non_commutative");
}

#[test]
fn a_panic_a_crash_and_an_early_exit() {
    for (flaw, symptom) in
        [("panic", "rank 2 is upset"), ("crash", "SIGABRT"), ("exit", "status 0 before")]
    {
        assert_eq!(caught_flaw(flaw, symptom), "allreduce:chain,ranks=3");
    }
}

#[test]
fn a_hang() {
    let case = caught(flawed("--mca coll_flawed_flaw hang --timeout 5"), "it hung");
    assert!(case.starts_with("allreduce:chain,ranks=3"), "{case}");
}

#[test]
fn a_transport_that_drops_a_frame_when_it_is_full() {
    let project = Project::new("btl", "leaky");
    project.replace("src/lib.rs", "(len) else { return Ok(false)", "(len) else { return Ok(true)");
    caught(check(&project.build(), ""), "frames from rank");
}

#[test]
fn a_get_accumulate_that_ignores_the_result_datatype() {
    let project = Project::new("osc", "careless");
    let flaw = "let mut access = access.clone();
        if access.action == mortise_sdk::osc::Action::Accumulate {
            access.result = mortise_sdk::Buffer::contiguous(access.result.origin().0, access.result.len());
        }
        unsafe { self.0.access(&access) }";
    project.replace("src/lib.rs", "unsafe { self.0.access(access) }", flaw);
    let case = caught(check(&project.build(), ""), "has a wrong result");
    // Shrinking turns one dial at a time, and ends at any of these. One strided element has no gap,
    // so that type needs two, which either other dial gives.
    let smallest = [
        "result_type=swapped",
        "count=2,result_type=strided",
        "target_type=pairs,result_type=strided",
    ];
    assert!(smallest.iter().any(|dials| case == format!("get_accumulate,{dials}")), "{case}");
}

#[test]
fn a_file_access_that_misplaces_the_runs_of_a_view() {
    let project = Project::new("fbtl", "adrift");
    project.replace(
        "src/lib.rs",
        "run.displacement as u64 + start as u64",
        "(runs[0].displacement as usize + done + start) as u64",
    );
    caught(check(&project.build(), ""), "fbtl/adrift FAILED");
}

#[test]
fn one_that_declines_everything_is_not_passed() {
    let report = flawed("--mca coll_flawed_flaw declines --cases 1").run();
    assert_holds(&report.exits(3).stdout, "coll/flawed is NOT PROVEN: it declined every case");
    assert_holds(&report.stdout, "it is not in the mood");
}

#[test]
fn a_case_or_a_component_that_does_not_exist_is_refused() {
    flawed("--case allreduce:chain,rank=3").run().failure().says("there is no dial `rank`");
    flawed("--case allreduce")
        .run()
        .failure()
        .says("there are: allgather:leaders, allreduce:chain");
    flawed("--component flowed").run().failure().says("it holds coll/flawed");
}

#[test]
fn a_network_with_impossible_routes_or_links() {
    let with_flaw = |flaw: &str| {
        let job = Tree::installed().tool("mortise", "check --mca network_flawed_flaw").arg(flaw);
        job.arg(Tree::installed().plugin("mca_network_flawed"))
    };
    assert_holds(&with_flaw("none").run().success().stdout, "network/flawed passed");
    for (flaw, symptom) in [
        ("too_small", "nodes for a job on"),
        ("no_route", "from node 20 to node 7 has no link"),
        ("repeated_link", "twice"),
        ("random_route", "differs between runs"),
        ("no_bandwidth", "its bandwidth is 0"),
        ("endless_hops", "it counts inf hops"),
    ] {
        caught(with_flaw(flaw), symptom);
    }
}
