//! Hosts that fall silent, processes that hide, and last words.

use mortise_tests::{Cluster, eventually, is_alive};
use rustix::process::Signal;

use super::*;

#[test]
fn a_partition_ends_the_job_on_both_of_its_sides() {
    let Some(cluster) = Cluster::start() else { return };
    let job = cluster.shell(
        "PATH=$PATH:/usr/sbin:/sbin
         $MPIRUN --mca plm_base_heartbeat_timeout 6 -H node1,node2 sh -c 'echo up; exec sleep 600' >log &
         until [ $(grep -cs up log) = 2 ]; do sleep 0.05; done
         sleep 7; kill -0 $! && echo survived; ip link set node2 nomaster; wait $!",
    );
    let job = job.file("log", "").run();
    job.exits(1)
        .says("mortise: error: ")
        .says("lost host node2")
        .says("plm_base_heartbeat_timeout");
    assert_eq!(job.stdout, "survived\n");
    assert!(eventually(|| !["sleep", "mortise", "job-keeper"]
        .iter()
        .any(|name| cluster.runs(name))));
}

#[test]
fn a_suspended_job_is_no_partition() {
    let job = over_daemons("-H a --mca plm_base_heartbeat_timeout 3");
    let (go, job) = (
        job.folder().join("go"),
        job.shell("echo up; until [ -e go ]; do sleep 0.1; done").start(),
    );
    job.lines(1);
    job.signal(Signal::TSTP);
    std::thread::sleep(std::time::Duration::from_secs(4));
    job.signal(Signal::CONT);
    std::fs::write(go, "").unwrap();
    job.wait().success().quiet();
}

#[test]
fn an_orphan_in_a_session_of_its_own_does_not_outlive_a_killed_launcher() {
    for job in [Tree::installed().mpirun("-n 1"), over_daemons("-H a")] {
        let job = job.shell("(setsid sh -c 'echo $$; exec sleep 600' &); exec sleep 600").start();
        let orphan = job.lines(1).remove(0);
        job.signal(Signal::KILL);
        assert!(eventually(|| !is_alive(&orphan)));
    }
}

#[test]
fn what_was_written_before_a_crash_is_kept() {
    let job = job("-n 2 --virtual-nodes 2", "exhaust", "last-words").run();
    job.exits(139).says("mortise: error: ").says("error: rank 1 on ");
    assert!(
        ["rank 0 wrote this", "rank 1 wrote this"].iter().all(|words| job.stdout.contains(words))
    );
}

#[test]
fn a_bad_rule_file_is_refused_before_any_rank_starts() {
    let unknown = "version = 1\nbcast = [{ use = \"tuned:nonsense\" }]\n";
    for (parameter, rules) in
        [("coll_base_rules", unknown), ("coll_tuned_dynamic_rules_filename", "1\n7\nx")]
    {
        let job =
            Tree::installed().mpirun(&format!("-n 2 --mca {parameter} my.rules echo started"));
        assert_eq!(job.file("my.rules", rules).run().exits(1).says("my.rules").stdout, "");
    }
}
