//! One-sided communication, on each component and each transport.

use mortise_tests::Tree;

use crate::transports::require_libfabric;

const TCP: &str = "--mca btl tcp,self";
const EVERY_FLAVOR: &str = "created allocated dynamic";

fn run(options: &str, program: &str, arguments: &str) -> String {
    let tree = Tree::installed();
    let job = tree.mpirun(options).arg(tree.compile(program)).words(arguments).run();
    job.success().quiet().stdout.clone()
}

fn passes(options: &str, program: &str, arguments: &str) {
    assert_eq!(run(options, program, arguments), "ok\n");
}

#[test]
fn sm_matches_a_sequential_model() {
    for ranks in [1, 2, 5] {
        passes(
            &format!("-n {ranks} --mca osc sm"),
            "window_model",
            &format!("{ranks} 12 allocated shared"),
        );
    }
}

#[test]
fn shortcuts_keep_every_check_and_every_order() {
    passes("-n 2", "quick_paths", "");
}

fn matches_the_model(osc: &str) {
    let tiny = format!("-n 2 --mca osc_{osc}_buffer_size 128");
    let layouts = ["-n 1", "-n 3", "-n 4 --virtual-nodes 2", &format!("-n 2 {TCP}"), &tiny];
    for (seed, layout) in layouts.iter().enumerate() {
        passes(
            &format!("{layout} --mca osc {osc}"),
            "window_model",
            &format!("{seed} 8 {EVERY_FLAVOR}"),
        );
    }
}

#[test]
fn rdma_matches_a_sequential_model() {
    matches_the_model("rdma");
}

#[test]
fn pt2pt_matches_a_sequential_model() {
    matches_the_model("pt2pt");
}

#[test]
fn rdma_uses_the_puts_and_atomics_of_libfabric() {
    if !require_libfabric() {
        return;
    }
    // btl/ofi offers no atomics on `udp;ofi_rxd`, so there only the put counts.
    for (provider, with_atomics) in [("tcp", "2\n"), ("udp", "1\n")] {
        let options = format!("--mca btl ofi,self --mca btl_ofi_provider_include {provider}");
        passes(&format!("-n 3 {options}"), "window_model", &format!("5 6 {EVERY_FLAVOR}"));
        passes(&format!("-n 2 {options}"), "window_rules", "");
        let counted = |more| {
            run(&format!("-n 2 {options} {more}"), "counters", "put osc_rdma_btl_operations")
        };
        assert_eq!(counted(""), "1\n");
        assert_eq!(counted("--mca osc_rdma_acc_single_intrinsic 1"), with_atomics);
    }
}

#[test]
fn errors_locks_atomics_and_threads() {
    for options in
        ["-n 1", "-n 3", "-n 3 --mca osc rdma", "-n 3 --mca osc pt2pt", "-n 4 --virtual-nodes 2"]
    {
        passes(options, "window_rules", "");
    }
}

#[test]
fn locks_starve_nobody_and_block_no_reader_for_good() {
    for options in ["", "--mca osc rdma", "--mca osc pt2pt", "--virtual-nodes 2"] {
        passes(&format!("-n 5 {options}"), "window_fair", "");
    }
}

#[test]
fn freed_memory_is_used_again_and_collective_calls_wait() {
    passes("-n 3", "window_lifetime", "");
}

#[test]
fn ranks_of_two_users_share_memory() {
    if mortise_tests::require_root() {
        passes("-n 3", "two_users", "");
    }
}

#[test]
fn a_put_really_crosses_tcp() {
    for osc in ["rdma", "pt2pt"] {
        let sent =
            run(&format!("-n 2 {TCP} --mca osc {osc}"), "counters", "put btl_tcp_bytes_sent");
        assert!(sent.trim().parse::<u64>().unwrap() >= 1 << 20, "{sent}");
    }
}

#[test]
fn a_target_need_not_be_in_mpi() {
    for options in ["", "--mca osc rdma"] {
        passes(&format!("-n 2 {options}"), "window_passive", "");
    }
    for options in ["--mca osc pt2pt", TCP] {
        passes(&format!("-n 2 --mca mpi_async_progress 1 {options}"), "window_passive", "");
    }
}
