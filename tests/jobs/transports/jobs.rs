//! Jobs over the network transports, and under other launchers.

use mortise_tests::{Cluster, Job, Tree};

use super::ofi::require_libfabric;

fn expect(job: Job, line: &str) {
    let job = job.arg(Tree::installed().compile("all_pairs")).run();
    assert_eq!(job.success().quiet().stdout.trim_end(), line);
}

#[test]
fn a_one_node_job_listens_on_no_port() {
    expect(Tree::installed().mpirun("-n 3"), "ok ranks=3 nodes=1 closed");
    expect(Job::new("env"), "ok ranks=1 nodes=1 closed");
}

#[test]
fn tcp_on_one_node() {
    let job = Tree::installed().mpirun("-n 4 --mca btl tcp,self --mca btl_tcp_if_include lo");
    expect(job, "ok ranks=4 nodes=1 listening");
}

#[test]
fn tcp_between_virtual_nodes() {
    let job = Tree::installed().mpirun("-n 5 --virtual-nodes 3 --mca btl_tcp_if_include lo");
    expect(job, "ok ranks=5 nodes=3 listening");
}

#[test]
fn ofi_on_both_providers() {
    if !require_libfabric() {
        return;
    }
    let job = |words| Tree::installed().mpirun("--mca btl_ofi_domain lo").words(words);
    let rxm = job("-n 3 --mca btl ofi,self --mca btl_ofi_provider_include tcp");
    expect(rxm, "ok ranks=3 nodes=1 listening");
    let rxd = job("-n 3 --virtual-nodes 2 --mca btl ^tcp --mca btl_ofi_provider_include udp");
    expect(rxd, "ok ranks=3 nodes=2 closed");
}

#[test]
fn ofi_leaves_no_file_behind_however_the_job_ends() {
    if !require_libfabric() || !mortise_tests::require_root() {
        return;
    }
    let tree = Tree::installed();
    let job = "$0 -n 2 --mca btl ofi,self --mca btl_ofi_provider_include shm $1";
    for (scene, status) in [("traffic", 0), ("cut 'kill -KILL $PPID'", 137)] {
        let list = "for _ in $(seq 100); do [ -z \"$(ls -A /dev/shm)\" ] || sleep 0.1; done; ls -A /dev/shm";
        let script = format!("mount -t tmpfs tmpfs /dev/shm; {job} {scene} >&2; echo $?; {list}");
        let job = Job::new("unshare").arg("--mount").shell(&script);
        let job = job.arg(tree.bin("mpirun")).arg(tree.compile("links")).run();
        assert_eq!(job.stdout, format!("{status}\n"), "{}", job.stderr);
    }
}

/// Each node gets an address that is preferred and leads nowhere: on node1 and node2 a link that
/// swallows packets, and on node3 one that is down.
#[test]
fn tcp_finds_the_interface_that_reaches_a_peer() {
    let Some(cluster) = Cluster::start() else { return };
    expect(cluster.mpirun("-H node1:2,node2,node3"), "ok ranks=4 nodes=3 listening");

    let traps = "for n in 1 2 3; do
        ip -n node$n link add trap index 1000 type veth peer name void
        ip -n node$n addr add 10.88.0.$n/24 dev trap
        ip -n node$n link set void up
        [ $n = 3 ] || ip -n node$n link set trap up
        ip -n node$n addr flush dev eth0
        ip -n node$n addr add 10.77.0.$n/32 dev eth0
        ip -n node$n route add 10.77.0.0/24 dev eth0
    done";
    cluster.shell(&format!("set -e; PATH=$PATH:/usr/sbin; {traps}")).run().success();
    expect(cluster.mpirun("-H node1,node2,node3"), "ok ranks=3 nodes=3 listening");

    let trapped = cluster.mpirun("-H node1,node2 --mca btl_tcp_if_include trap");
    let trapped = trapped.words("--mca btl_tcp_connect_timeout 1s");
    let job = trapped.arg(Tree::installed().compile("all_pairs")).run();
    assert!(job.failure().stderr.contains("btl/tcp cannot connect to rank"), "{}", job.stderr);
}

#[test]
fn a_current_pmix_client_tells_slurms_nodes_apart() {
    let Some(prefix) = std::env::var_os("MORTISE_TEST_PMIX") else {
        return mortise_tests::skip("MORTISE_TEST_PMIX to name a PMIx 5 prefix");
    };
    let Some(cluster) = Cluster::with_slurm() else { return };
    for layout in ["block", "cyclic"] {
        let srun = cluster.job("srun").words("--quiet -N 3 -n 5 --mpi pmix -m").arg(layout);
        // Slurm's server is older than the client, and has only these in common with it.
        let srun = srun.words("env PMIX_SECURITY_MODE=native PMIX_GDS_MODULE=hash");
        let library = std::path::Path::new(&prefix).join("lib/libpmix.so.2");
        expect(srun.env("MORTISE_MCA_pmi_pmix_library", library), "ok ranks=5 nodes=3 listening");
    }
}

#[test]
fn a_rank_that_seldom_enters_mpi_gets_its_first_message_to_another_host() {
    let Some(cluster) = Cluster::start() else { return };
    let job = cluster.mpirun("-H node1,node2 --mca btl_tcp_handshake_timeout 20ms");
    let job = job.arg(Tree::installed().compile("seldom")).run();
    assert_eq!(job.success().quiet().stdout, "ok\n");
}

#[test]
fn srun_starts_a_job_through_pmi2_and_pmix_but_not_without() {
    let Some(cluster) = Cluster::with_slurm() else { return };
    let srun = |plugin| cluster.job("srun").words("--quiet -N 2 -n 3 --mpi").arg(plugin);
    expect(srun("pmi2"), "ok ranks=3 nodes=2 listening");
    expect(srun("pmix"), "ok ranks=3 nodes=2 listening");
    let job = srun("none").arg(Tree::installed().compile("all_pairs")).run();
    assert!(job.failure().stderr.contains("cannot talk to Slurm's `srun`"), "{}", job.stderr);
}
