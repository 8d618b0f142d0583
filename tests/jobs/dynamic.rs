//! Sessions, and jobs that spawn or meet other jobs.

use mortise_tests::{Cluster, Job, Tree, eventually, is_alive};
use rustix::process::Signal;

/// A scene of `tests/c/PROGRAM.c`, under `mpirun` with `options`, or alone if there are none.
fn scene(program: &str, options: &str, words: &str) -> Job {
    let tree = Tree::installed();
    let program = tree.compile(program);
    let job =
        if options.is_empty() { Job::new(program) } else { tree.mpirun(options).arg(program) };
    job.words(words)
}

#[track_caller]
fn passes(job: Job) {
    assert_eq!(job.run().success().quiet().stdout, "ok\n");
}

const LAUNCHES: [&str; 3] = ["", "-n 3", "-n 4 --virtual-nodes 2"];

#[test]
fn sessions_need_no_world_and_start_again() {
    LAUNCHES.iter().for_each(|launch| passes(scene("sessions", launch, "")));
}

#[test]
fn only_stated_slots_make_a_full_universe() {
    passes(scene("dynamic", "-n 2 --host localhost:5", "universe 5"));
    passes(scene("dynamic", "-n 2 --host localhost:2", "universe 2"));
    let cpus = std::thread::available_parallelism().unwrap();
    passes(scene("dynamic", &format!("-n {cpus}"), "universe 0"));
}

#[test]
fn sessions_come_before_and_after_the_world() {
    for launch in LAUNCHES {
        passes(scene("sessions", launch, "outliving"));
        passes(scene("sessions", launch, "following"));
    }
}

#[test]
fn a_session_of_one_process_waits_for_no_other() {
    passes(scene("sessions", "-n 3", "alone"));
}

#[test]
fn children_work_with_their_parents() {
    LAUNCHES.iter().for_each(|launch| passes(scene("dynamic", launch, "spawn")));
}

#[test]
fn names_and_ports_within_a_job() {
    LAUNCHES.iter().for_each(|launch| passes(scene("dynamic", launch, "names")));
}

#[test]
fn lone_processes_join_over_a_socket() {
    passes(scene("dynamic", "", "join"));
}

#[test]
fn separate_jobs_meet_at_a_port_and_part() {
    let service = format!("service-{}", std::process::id());
    let server = scene("dynamic", "-n 2", &format!("serve {service} 3")).start();
    let port = server.lines(1).remove(0);
    passes(scene("dynamic", "-n 3", &format!("call {service}")));
    let unlike =
        scene("dynamic", "--mca coll_tuned_allreduce_algorithm ring -n 1", "call").arg(&port);
    unlike.run().failure().says("the two jobs disagree about `coll_tuned_allreduce_algorithm`");
    scene("dynamic", "-n 1", &format!("call {port} dies")).run().failure().says("SIGKILL");
    assert!(server.wait().success().quiet().stdout.ends_with("ok\n"));
}

#[test]
fn a_child_that_fails_ends_its_parents() {
    let job = scene("dynamic", "-n 2", "wait-for fail").run();
    job.exits(7).says("in a spawned job: rank 0");
    assert_eq!(job.stderr.matches("error").count(), 1, "{}", job.stderr);
    scene("dynamic", "", "wait-for fail").run().failure().says("in a spawned job");
}

#[test]
fn children_end_with_a_parent_that_is_killed() {
    for launch in ["", "-n 1"] {
        let parent = scene("dynamic", launch, "wait-for hang").start();
        let child = parent.lines(1).remove(0);
        parent.signal(Signal::KILL);
        assert!(eventually(|| !is_alive(&child)), "under `{launch}`");
    }
}

#[test]
fn a_child_may_outlive_its_parents_work() {
    for launch in ["", "-n 2"] {
        let job = scene("dynamic", launch, "leave linger").run();
        assert_eq!(job.success().quiet().sorted_lines(), ["late", "ok"]);
    }
}

#[test]
fn spawning_without_a_network_btl_is_refused() {
    let job = scene("dynamic", "-n 1 --mca btl sm,self", "leave linger").run();
    job.failure().says("no btl component can reach another job");
}

#[test]
fn children_take_the_spare_slots_of_other_hosts() {
    let Some(cluster) = Cluster::start() else { return };
    let program = Tree::installed().compile("dynamic");
    let job = cluster.mpirun("-H node1:1,node2:2,node3:1 -n 2").arg(&program);
    let job = job.words("leave tell-host 2").run();
    assert_eq!(job.success().quiet().sorted_lines(), ["node2", "node3", "ok"]);
    passes(cluster.mpirun("-H node1,node2,node3").arg(&program).arg("names"));
}

#[test]
fn they_work_under_slurm() {
    let Some(cluster) = Cluster::with_slurm() else { return };
    let tree = Tree::installed();
    for protocol in ["--mpi=pmi2", "--mpi=pmix"] {
        let srun =
            || cluster.job("srun").words("-N 1 -n 2 --overcommit --kill-on-bad-exit").arg(protocol);
        passes(srun().arg(tree.compile("sessions")));
        passes(srun().arg(tree.compile("dynamic")).arg("names"));
        passes(srun().arg(tree.compile("dynamic")).arg("spawn"));
    }
}

#[test]
fn exit_handlers_and_destructors_may_end_mpi() {
    for ender in ["early-handler", "late-handler", "destructor"] {
        for launch in ["", "-n 2 --virtual-nodes 2"] {
            passes(scene("ends_at_exit", launch, &format!("{ender} world")));
            passes(scene("ends_at_exit", launch, &format!("{ender} session")));
            let job = scene("ends_at_exit", launch, &format!("{ender} spawn")).run();
            assert_eq!(job.success().quiet().sorted_lines(), ["late", "ok"]);
        }
    }
}
