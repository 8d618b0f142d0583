//! Several links between two nodes, and links that lead nowhere.

use mortise_tests::{Cluster, Finished, Job, Tree};

use super::ofi::require_libfabric;

/// btl/ofi on the interface `second`, and btl/tcp on the other.
const FABRIC: &str =
    "--mca btl_ofi_provider_include tcp --mca btl_ofi_domain second --mca btl_tcp_if_include eth0";
const HASTY: &str = "--mca btl_base_stall_timeout 500ms";

fn shell(cluster: &Cluster, script: &str) -> String {
    let job = cluster.shell(&format!("set -e; PATH=$PATH:/usr/sbin; {script}")).run();
    job.success().stdout.clone()
}

/// Beside `eth0`, node1 and node2 have `second`, through a switch of its own.
fn with_second_link() -> Option<Cluster> {
    let cluster = Cluster::start()?;
    let script = "ip link add other type bridge
        ip link set other up
        for n in 1 2; do
            ip link add port$n type veth peer name second netns node$n
            ip link set port$n master other up
            ip -n node$n addr add 10.88.0.$n/24 dev second
            ip -n node$n link set second up
        done
        for n in 1 2; do
            until ip -n node$n link show second | grep -q 'state UP'; do sleep 0.1; done
        done";
    shell(&cluster, script);
    Some(cluster)
}

fn with_fabric() -> Option<Cluster> {
    require_libfabric().then(with_second_link)?
}

/// Both ends stay up, and packets vanish.
fn cut_second_link(cluster: &Cluster) {
    shell(cluster, "ip link set port2 nomaster");
}

fn job(cluster: &Cluster, options: &str, program: &str) -> Job {
    cluster.mpirun("-H node1,node2").words(options).arg(Tree::installed().compile(program))
}

#[track_caller]
fn passes(job: Job) -> Finished {
    let job = job.run();
    assert!(job.success().stdout.ends_with("ok\n"), "{}", job.stdout);
    job
}

/// The part of node1's traffic during `run` that went over `second`.
fn share_of_second(cluster: &Cluster, run: impl FnOnce()) -> f64 {
    let sent = || {
        ["eth0", "second"].map(|name| {
            let script =
                format!("ip netns exec node1 cat /sys/class/net/{name}/statistics/tx_bytes");
            shell(cluster, &script).trim().parse::<f64>().unwrap()
        })
    };
    let (before, (), after) = (sent(), run(), sent());
    let [first, second] = [0, 1].map(|link| after[link] - before[link]);
    second / (first + second)
}

fn limit(cluster: &Cluster, rates: [&str; 2]) {
    for (name, rate) in ["eth0", "second"].into_iter().zip(rates) {
        let tbf = format!("tbf rate {rate} burst 32k latency 100ms");
        shell(cluster, &format!("tc -n node1 qdisc replace dev {name} root {tbf}"));
    }
}

#[test]
fn large_messages_are_shared_out_by_the_rate_of_each_link() {
    let Some(cluster) = with_second_link() else { return };
    passes(job(&cluster, "", "links")).quiet();
    let stream = || _ = passes(job(&cluster, "", "links").words("rate 3 8000000")).quiet();
    for (rates, expected) in
        [(["40mbit", "160mbit"], 0.6..0.95), (["160mbit", "40mbit"], 0.05..0.4)]
    {
        limit(&cluster, rates);
        let share = share_of_second(&cluster, stream);
        assert!(expected.contains(&share), "{share} at {rates:?}");
    }
}

#[test]
fn btls_share_large_messages_only_if_their_priorities_are_equal() {
    let Some(cluster) = with_fabric() else { return };
    limit(&cluster, ["200mbit"; 2]);
    for (priority, expected) in [(100, 0.2..0.8), (101, 0.98..1.01)] {
        let options = format!("{FABRIC} --mca btl_ofi_priority {priority}");
        let share =
            share_of_second(&cluster, || _ = passes(job(&cluster, &options, "links")).quiet());
        assert!(expected.contains(&share), "{share} at priority {priority}");
    }
}

#[test]
fn a_network_that_leads_nowhere_gets_no_stripe() {
    let Some(cluster) = with_second_link() else { return };
    cut_second_link(&cluster);
    passes(job(&cluster, "", "links")).quiet();
}

#[test]
fn a_fabric_that_never_gets_through_gives_way_to_tcp() {
    let Some(cluster) = with_fabric() else { return };
    cut_second_link(&cluster);
    for (program, words) in [("links", ""), ("window_model", "3 4 created allocated")] {
        let job = passes(job(&cluster, &format!("{FABRIC} {HASTY}"), program).words(words));
        let warning = "btl/tcp takes over from the fabric: btl/ofi gets no answer from rank";
        assert!(job.stderr.contains(warning) && job.stderr.contains("on second"), "{}", job.stderr);
    }
}

#[test]
fn without_another_btl_the_silent_peer_is_named() {
    let Some(cluster) = with_fabric() else { return };
    cut_second_link(&cluster);
    let options = format!("{FABRIC} --mca btl_base_stall_timeout 200ms --mca btl ^tcp --timeout 5");
    let job = job(&cluster, &options, "links").run();
    job.failure().says("gets no answer from rank 1 on second (provider tcp;ofi_rxm)");
}

#[test]
fn a_fabric_that_fails_later_ends_the_job() {
    let cut = "/usr/sbin/ip addr flush dev second";
    for (scene, command) in [("cut", format!("sleep 0.2 && {cut} &")), ("lost", cut.into())] {
        let Some(cluster) = with_fabric() else { return };
        let job =
            job(&cluster, &format!("{FABRIC} {HASTY}"), "links").arg(scene).arg(command).run();
        let report = "is in MPI, but out of reach: btl/ofi gets no answer";
        assert!(job.failure().stderr.contains(report), "{scene}: {}", job.stderr);
    }
}

#[test]
fn a_peer_that_computes_is_not_taken_for_unreachable() {
    let Some(cluster) = with_fabric() else { return };
    let job = job(&cluster, &format!("{FABRIC} {HASTY}"), "links").words("computing 2");
    assert!(share_of_second(&cluster, || _ = passes(job).quiet()) > 0.98);
    for btls in ["^sm", "^tcp"] {
        let options = format!("{FABRIC} {HASTY} --mca btl {btls}");
        passes(self::job(&cluster, &options, "links").words("late 2")).quiet();
    }
}

#[test]
fn ranks_take_the_devices_of_a_network_in_turn() {
    let Some(cluster) = with_fabric() else { return };
    let script = "ip -n node1 link add third type veth peer name void
        ip -n node1 addr add 10.77.0.11/24 dev third
        ip -n node1 link set void up
        ip -n node1 link set third up
        ip -n node1 link del second
        until ip -n node1 link show third | grep -q 'state UP'; do sleep 0.1; done";
    shell(&cluster, script);
    let job = cluster.mpirun("-H node1:4,node2 --mca btl_ofi_provider_include tcp");
    let job = job.words("--mca btl_base_verbose 100").arg(Tree::installed().compile("kernels"));
    let job = job.arg("idle").run();
    assert_eq!(job.success().stderr.matches("tcp;ofi_rxm on third").count(), 2, "{}", job.stderr);
}

#[test]
fn tcp_listens_only_where_it_may_be_needed() {
    let Some(cluster) = with_second_link() else { return };
    let program = Tree::installed().compile("links");
    for (options, expected) in [
        ("-H node1:2 --mca btl tcp,self", &["127.0.0.1"][..]),
        ("-n 2 --virtual-nodes 2", &["127.0.0.1"]),
        ("-H node1,node2", &["10.77.0.1", "10.88.0.1", "127.0.0.1"]),
        ("-H node1,node2 --mca btl_tcp_if_exclude lo", &["10.77.0.1", "10.88.0.1"]),
        ("-H node1,node2 --mca btl_tcp_if_include lo,second", &["10.88.0.1", "127.0.0.1"]),
    ] {
        let job = passes(cluster.mpirun(options).arg(&program).arg("listeners"));
        assert_eq!(job.sorted_lines(), [expected, &["ok"]].concat(), "{options}");
    }
}

#[test]
fn ranks_of_one_machine_meet_across_network_namespaces() {
    let Some(cluster) = Cluster::start() else { return };
    let program = Tree::installed().compile("links");
    for options in ["", "--mca btl tcp,self"] {
        let job = cluster.mpirun(options).words("-n 1").arg(&program);
        passes(job.words(": -n 1 nsenter --net=/run/netns/node1").arg(&program));
    }
}
