//! The report on a job that hangs.

use std::time::Duration;

use mortise_tests::{Running, eventually, require, require_root};

use super::*;

fn status(job: &Running) -> Job {
    Tree::installed().tool("mortise", &format!("status {}", job.pid()))
}

/// Asks until the report holds all of `parts`, and gives it.
#[track_caller]
fn report_with(job: &Running, parts: &[&str]) -> String {
    let mut report = String::new();
    let complete = eventually(|| {
        std::thread::sleep(Duration::from_millis(300));
        report = status(job).run().stdout;
        parts.iter().all(|part| report.contains(part))
    });
    assert!(complete, "expected {parts:#?} in\n{report}{}", job.stderr());
    report
}

#[track_caller]
fn explains(options: &str, hang: &str, parts: &[&str]) -> String {
    report_with(&job(options, "stuck", hang).start(), parts)
}

#[test]
fn two_ranks_that_receive_first_are_a_deadlock_at_the_time_limit() {
    let job = job("-n 2 --timeout 8 --report-state-on-timeout", "stuck", "receive-first").run();
    job.exits(110)
        .says("deadlock: rank 0 waits in MPI_Recv for rank 1, which waits in MPI_Recv for rank 0\n")
        .says("waits for a message from rank 1 with tag 7 on MPI_COMM_WORLD\n")
        .says("waits for a message from rank 0 with tag 7 on MPI_COMM_WORLD\n");
    assert_eq!(job.stderr.matches("): in MPI_Recv for ").count(), 2, "{}", job.stderr);
}

#[test]
fn a_message_that_nearly_fits_is_shown() {
    let unmatched = "has 4 unmatched bytes from rank 0 with tag 7 on MPI_COMM_WORLD: only the";
    let awaited = "waits for a message from rank 0 with tag 8 on MPI_COMM_WORLD\n";
    explains("-n 2", "tag", &[awaited, &format!("{unmatched} tag differs"), "in MPI_Finalize for"]);

    let awaited = "a message from rank 1 (the job's rank 0) with tag 7 on `reversed`\n";
    explains("-n 2", "communicator", &[awaited, &format!("{unmatched} communicator differs")]);
}

#[test]
fn the_rank_that_skips_a_barrier_is_named() {
    let parts = [
        "rank 2 has not entered the barrier that is collective number 2 on MPI_COMM_WORLD\n",
        "deadlock: rank 0 waits in MPI_Barrier for rank 2, which waits in MPI_Finalize for rank 0\n",
        "\n  ranks 0-1,3 on ",
    ];
    explains("-n 4", "barrier", &parts);
    explains("-n 4 --virtual-nodes 2", "barrier", &parts);
}

#[test]
fn different_collectives_are_a_mismatch() {
    let mismatch = "mismatch: collective number 2 on MPI_COMM_WORLD is bcast on rank 0, but reduce";
    explains("-n 2", "mismatch", &[mismatch]);
}

#[test]
fn a_ring_is_one_entry() {
    let parts = [
        "and so on round a cycle of 8 ranks\n",
        "\n  ranks 0-7 on ",
        "waits for a send of 4 bytes to its own rank + 1 with tag 7",
    ];
    assert_eq!(explains("-n 8", "send-first", &parts).lines().count(), 4);
}

#[test]
fn ranks_that_are_stopped_or_outside_mpi_are_seen_across_daemons() {
    let job = over_daemons("-H a:2,localhost:2").shell("\"$0\" late; true");
    let job = job.arg(Tree::installed().compile("stuck"));
    let parts = [
        "ranks 0-1 have not entered the allreduce",
        "ranks 2-3 wait for rank 1 (outside MPI) and rank 0 (stopped)\n",
        "stopped, outside MPI for ",
        " s, after MPI_Barrier\n",
    ];
    assert!(!report_with(&job.start(), &parts).contains("deadlock"));
}

#[test]
fn a_cycle_with_a_way_out_is_no_deadlock_and_asking_does_no_harm() {
    let job = job("-n 3", "stuck", "any");
    let (go, job) = (job.folder().join("go"), job.start());
    let parts =
        ["one of several: a message from rank 2", "from any rank", "for rank 2 (outside MPI)"];
    assert!(!report_with(&job, &parts).contains("deadlock"));
    std::fs::write(go, "").unwrap();
    job.wait().success().quiet();
}

#[test]
fn a_deadlock_may_run_through_a_spawned_world() {
    let cycle = "deadlock: rank 0 waits in MPI_Recv for rank 0 of spawned world 1, which waits in";
    let options = "-n 1 --mca btl_tcp_if_include lo --mca mpi_port_address 127.0.0.1";
    explains(options, "spawn", &[cycle, "\n  rank 0 of spawned world 1 on "]);
}

#[test]
fn polling_and_threads_are_shown() {
    let under_way = "has under way: a message from any rank with tag 5";
    explains("-n 1", "poll", &["polling with MPI_Test for ", under_way]);

    let parts = ["unless another thread acts", "another thread is in MPI_Recv", "tag 1", "tag 2"];
    explains("-n 2 --mca mpi_async_progress 1", "threads", &parts);
}

#[test]
fn stacks_are_added_on_request() {
    if require("gdb") && require_root() {
        let job = job("-n 1", "stuck", "receive-first").start();
        report_with(&job, &["rank 0 waits in MPI_Recv for itself"]);
        let answer = status(&job).arg("--get-stack-traces").run();
        let stack = answer.success().stdout.split_once("stack of rank 0").unwrap().1;
        assert!(stack.contains(" main ") && stack.contains("stuck.c"), "{stack}");
    }
}

#[test]
fn only_the_owner_is_answered() {
    use std::io::{Read, Write};
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixStream};

    if !require_root() {
        return;
    }
    let job = Tree::installed().mpirun("-n 1").shell("echo up; exec sleep 600").start();
    job.lines(1);
    let sockets = std::fs::read_to_string("/proc/net/unix").unwrap();
    let own = format!("@mortise-status.0.{}.", job.pid());
    let name = sockets.split_whitespace().find(|word| word.starts_with(&own)).unwrap();
    let address = SocketAddr::from_abstract_name(&name[1..]).unwrap();
    let ask_as = |user| {
        let ask = || {
            // This changes the user of the one thread only.
            rustix::thread::set_thread_uid(rustix::thread::Uid::from_raw(user)).unwrap();
            let (mut stream, mut answer) =
                (UnixStream::connect_addr(&address).unwrap(), String::new());
            let _refused = stream.write_all(&[0]).and_then(|()| stream.read_to_string(&mut answer));
            answer
        };
        std::thread::scope(|scope| scope.spawn(ask).join().unwrap())
    };
    assert!(ask_as(0).starts_with("rank 0 on "));
    assert_eq!(ask_as(65534), "");
    Tree::installed().tool("mortise", "status 0").run().exits(1).says("no running job");
}
