//! Reordering the ranks of grids and graphs, and a framework that a topo component declares.

use std::fs;

use mortise_tests::{Job, Tree};

fn job(options: &str) -> Job {
    Tree::installed().mpirun(&format!("-n 16 --virtual-nodes 4 {options}"))
}

fn reorder(job: Job) -> mortise_tests::Finished {
    job.arg(Tree::installed().compile("reorder")).run()
}

/// For a grid, a graph and two distributed graphs, the edges between nodes.
const IN_ORDER: &str = "24 18 20 20\n";

#[test]
fn a_reordered_grid_sends_fewer_bytes_between_nodes() {
    let bytes_between_nodes = |reorder: &str| {
        let job = job("--mca addon_monitor_traffic traffic.csv");
        let job = job.arg(Tree::installed().compile("reorder")).arg(reorder).run();
        let table = fs::read_to_string(job.success().folder().join("traffic.csv")).unwrap();
        let rows = table.lines().filter_map(|line| line.strip_prefix("point-to-point,"));
        let rows =
            rows.map(|row| row.split(',').map(|it| it.parse().unwrap()).collect::<Vec<u32>>());
        rows.filter(|row| row[0] / 4 != row[1] / 4).map(|row| row[3]).sum::<u32>()
    };
    assert_eq!(["0", "1"].map(bytes_between_nodes), [24_000, 16_000]);
}

#[test]
fn every_kind_of_topology_is_reordered_if_the_program_and_the_user_allow_it() {
    assert_eq!(reorder(job("")).success().quiet().stdout, format!("{IN_ORDER}16 0 16 16\nok\n"));
    let unchanged = reorder(job("--mca topo basic"));
    assert_eq!(unchanged.success().quiet().stdout, format!("{IN_ORDER}{IN_ORDER}ok\n"));
}

#[test]
fn a_plugin_opens_the_plugins_of_a_framework_that_it_declares() {
    let tree = Tree::installed();
    let [user, provider] = ["mca_topo_ordered", "mca_order_strided"].map(|name| tree.plugin(name));
    let with_both = |job: Job| job.arg("--plugin").arg(&provider).arg("--plugin").arg(&user);

    let strided = reorder(with_both(job("--explain --mca order_strided_stride 5")));
    assert_eq!(
        strided.success().stdout.lines().nth(1).map(|cuts| cuts != IN_ORDER.trim()),
        Some(true)
    );
    assert!(strided.stderr.contains("order/strided") && !strided.stderr.contains("warning"));
    let listing = with_both(tree.tool("mortise", "info --param order strided")).run();
    assert!(listing.success().stdout.contains("order_strided_stride"));

    reorder(with_both(job("--mca order_strided_stride 0"))).failure().says("order_strided_stride");
    reorder(job("--plugin").arg(&provider)).failure().says("the unknown framework `order`");
    // A stride that divides the number of ranks gives no permutation.
    let refused = reorder(with_both(job("--mca order_strided_stride 2")));
    assert!(
        refused.failure().stderr.contains("topo/ordered did not give each of 16 ranks one vertex")
    );
}
