//! Large data between real processes: its ways, absent peers, `MPI_Alloc_mem`, and the memory that it takes.

use mortise_ring::single_copy::{Cookie, Direction, Process};
use mortise_tests::{Finished, Tree, skip};

fn run(options: &str, test: &str) -> Finished {
    let tree = Tree::installed();
    let job = tree.mpirun(options).arg(tree.compile("large_messages")).arg(test).run();
    assert!(job.success().stdout.contains("ok\n"), "{}", job.stdout);
    job
}

fn require_kernel_copy() -> bool {
    let cookie = Cookie::default();
    let is_allowed = Process::new(cookie.identity()).allows(Direction::Read);
    if !is_allowed {
        skip("leave to call process_vm_readv");
    }
    is_allowed
}

/// Which of these counters `--explain` shows.
fn shown<'a>(options: &str, test: &str, counters: &[&'a str]) -> Vec<&'a str> {
    let job = run(&format!("-n 2 --explain {options}"), test);
    let is_shown = |name: &&str| job.stderr.contains(&format!("btl_sm_{name}"));
    counters.iter().copied().filter(is_shown).collect()
}

const WAYS: [&str; 4] =
    ["copies_by_pipeline", "copies_by_receiver", "copies_by_sender", "copies_by_both"];

#[test]
fn each_way_can_be_forced_and_explain_names_it() {
    if !require_kernel_copy() {
        return;
    }
    for (value, way) in ["none", "cma", "cma_sender", "cma_both"].into_iter().zip(WAYS) {
        let mut ran = shown(&format!("--mca btl_sm_single_copy {value}"), "traffic", &WAYS);
        // The receiver stands in for a sender that is not running.
        ran.retain(|it| *it != WAYS[1] || ["none", "cma"].contains(&value));
        assert_eq!(ran, [way]);
    }
}

#[test]
fn streaming_can_be_forced() {
    for (value, streams) in [("never", false), ("always", cfg!(target_arch = "x86_64"))] {
        let options = format!("--mca btl_sm_single_copy none --mca btl_sm_streaming {value}");
        assert_eq!(shown(&options, "traffic", &["streamed_bytes"]).len(), usize::from(streams));
    }
}

#[test]
fn the_automatic_choice_delivers_with_lanes_and_without() {
    for options in ["-n 2", "-n 3", "-n 3 --mca btl_sm_node_budget 0"] {
        run(options, "traffic").quiet();
    }
}

#[test]
fn a_kernel_that_refuses_to_copy_goes_unnoticed() {
    for (value, test) in
        [("auto", "forbidden"), ("cma_sender", "forbidden"), ("cma_both", "forbidden-later")]
    {
        run(&format!("-n 2 --mca btl_sm_single_copy {value}"), test).quiet();
    }
}

#[test]
fn no_rank_waits_for_one_that_computes() {
    run("-n 2", "absent-shareable").quiet();
    if require_kernel_copy() {
        for options in ["-n 2", "-n 2 --mca btl_sm_node_budget 0"] {
            run(options, "absent").quiet();
            run(options, "absent-gaps").quiet();
        }
    }
}

#[test]
fn memory_from_alloc_mem_is_copied_once_and_mapped() {
    run("-n 2", "one-copy").quiet();
}

#[test]
fn fresh_data_in_memory_from_alloc_mem_tries_the_pipeline() {
    run("-n 2", "fresh-data").quiet();
}

#[test]
fn mailboxes_pass_back_and_forth() {
    for options in ["-n 2", "-n 2 --mca btl_sm_node_budget 0"] {
        run(options, "mailboxes").quiet();
    }
}

#[test]
fn memory_from_alloc_mem_forks_and_is_freed_like_any_other() {
    for test in ["forks", "frees"] {
        run("-n 2", test).quiet();
    }
}

#[test]
fn memory_grows_with_the_ranks_and_goes_back_when_idle() {
    for options in ["-n 2", "-n 20"] {
        run(options, "bounded-memory").quiet();
    }
}
