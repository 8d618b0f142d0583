//! Every plugin that is installed passes the kit.

use mortise_tests::Cluster;

use super::*;
use crate::transports::{UCX_TRANSPORTS, over_ucx, require_libfabric, require_ucx};

/// Each needs something, and has a test below.
const NEEDY: [&str; 4] =
    ["mca_btl_ofi.so", "mca_pmi_pmix.so", "mca_pml_ucx.so", "mca_addon_record.so"];

fn plugin(file: &str) -> PathBuf {
    Tree::installed().prefix().join("lib/mortise").join(file)
}

fn check_all(is_wanted: impl Fn(&str) -> bool) {
    let files = plugin("").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut files: Vec<_> = files.map(|file| file.into_string().unwrap()).collect();
    files.retain(|file| file.starts_with("mca_") && is_wanted(file) && !NEEDY.contains(&&**file));
    assert!(!files.is_empty());
    for file in files {
        let rival = if file == "mca_addon_ab.so" { "--mca addon_ab_variants basic" } else { "" };
        check(&plugin(&file), "--cases 2").words(rival).run().success().quiet();
    }
}

#[test]
fn collectives() {
    check_all(|file| file.starts_with("mca_coll_"));
}

#[test]
fn all_others() {
    check_all(|file| !file.starts_with("mca_coll_"));
}

/// Only the first of the kit's jobs finds the folder empty, and later ones have more ranks.
#[test]
fn record_with_a_folder() {
    check(&plugin(NEEDY[3]), "--cases 2 --mca addon_record_folder trace").run().success();
}

#[test]
fn kernels_without_avx2() {
    check(&plugin("mca_op_cpu.so"), "--cases 2 --mca op_cpu_avx2 false").run().success();
}

#[test]
fn ofi_with_a_provider() {
    if require_libfabric() {
        let provider = "--mca btl_ofi_provider_include tcp --mca btl_ofi_domain lo";
        check(&plugin(NEEDY[0]), provider).run().success();
    }
}

#[test]
fn ucx_over_shared_memory_and_tcp() {
    for transports in UCX_TRANSPORTS.into_iter().filter(|_| require_ucx()) {
        over_ucx(check(&plugin(NEEDY[2]), ""), transports).run().success().quiet();
    }
}

#[test]
fn pmix_under_its_own_launcher_and_not_without() {
    assert_holds(&check(&plugin(NEEDY[1]), "").run().exits(3).stdout, "pmi/pmix is NOT PROVEN");
    let Some(cluster) = Cluster::with_slurm() else { return };
    let job = cluster.job(Tree::installed().bin("mortise")).arg("check").arg(plugin(NEEDY[1]));
    let job = job.args(["--timeout", "100", "--launcher", "srun --quiet --mpi=pmix"]).run();
    assert_holds(&job.success().stdout, "pmi/pmix passed 2 cases");
}
