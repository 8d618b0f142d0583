//! Sessions, and jobs that spawn or meet other jobs.

use mortise_tests::{Cluster, Job, Tree, eventually, is_alive, mpich};
use rustix::process::Signal;

/// A scene of `tests/c/PROGRAM.c`, under `mpirun` with `options`, or alone if there are none.
fn scene(program: &str, options: &str, words: &str) -> Job {
    let tree = Tree::installed();
    let program = tree.compile(program);
    let job =
        if options.is_empty() { Job::new(program) } else { tree.mpirun(options).arg(program) };
    match options.contains("--virtual-nodes") {
        true => job.words(words).env("SEVERAL_NODES", "1"),
        false => job.words(words),
    }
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
fn a_group_waits_for_no_other_rank() {
    for options in ["", "--virtual-nodes 2", "--virtual-nodes 5", "--mca btl tcp,self"] {
        passes(scene("subgroups", &format!("-n 5 {options}"), ""));
    }
}

#[test]
fn a_group_waits_for_no_other_rank_under_hydra() {
    let Some(mpich) = mpich() else { return };
    let program = Tree::installed().compile("subgroups");
    for options in ["-n 4", "-launcher fork -hosts 127.0.0.1:2,127.0.0.2:2 -n 4"] {
        passes(Job::new(mpich.join("bin/mpiexec")).words(options).arg(&program));
    }
}

#[test]
fn ranks_with_a_world_meet_ranks_with_only_a_session() {
    for launch in ["-n 4", "-n 5 --virtual-nodes 2", "-n 4 --mca btl tcp,self"] {
        for in_world in ["0", "1", "13"] {
            passes(scene("subgroups", launch, &format!("mixed {in_world}")));
        }
    }
}

#[test]
fn jobs_on_one_node_wake_each_other_through_shared_memory() {
    for options in ["", "--mca btl_sm_fbox_max 0"] {
        passes(scene("dynamic", &format!("-n 1 --mca btl sm,self {options}"), "wake"));
    }
    passes(scene("dynamic", "-n 3 --mca btl sm,self --mca osc sm,pt2pt", "spawn"));
}

#[test]
fn messages_outlast_the_child_that_sent_them() {
    passes(scene("dynamic", "", "last-word"));
    passes(scene("dynamic", "", "freed-send"));
}

#[test]
fn a_connected_process_that_dies_ends_the_job() {
    let server = scene("dynamic", "-n 1", "abandoned").start();
    let port = server.lines(1).remove(0);
    scene("dynamic", "", "abandoned").arg(port).run().failure();
    server.wait().failure().says("lost rank 0 of a connected job");
}

/// Memory in KiB, descriptors and mappings may grow by this much after a tenth of the cycles.
#[track_caller]
fn grows_at_most(limits: [i64; 3], launch: &str, words: &str) {
    let job = scene("cycles", launch, words).run();
    let printed = job.success().quiet().stdout.split_whitespace();
    let usage: Vec<i64> = printed.map(|number| number.parse().unwrap()).collect();
    assert!((0..3).all(|at| usage[at + 3] - usage[at] <= limits[at]), "{words}: {usage:?}");
}

#[test]
fn new_tags_leak_nothing() {
    grows_at_most([96, 0, 2], "-n 2", "groups 6000");
    grows_at_most([96, 0, 2], "-n 2", "partitions 6000");
}

#[test]
fn children_that_have_ended_leave_nothing() {
    // A rank may not yet have seen the last child go.
    grows_at_most([512, 2, 4], "-n 2 --mca btl_sm_fbox_max 0", "children 20");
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
fn jobs_meet_again_whatever_their_transports() {
    let server = scene("dynamic", "-n 2", &format!("serve again-{} 9", std::process::id())).start();
    let port = server.lines(1).remove(0);
    for options in ["", "--mca btl_sm_max_send_size 8KiB", "--mca btl tcp,self"] {
        passes(scene("dynamic", &format!("-n 2 {options}"), "call-thrice").arg(&port));
    }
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
fn spawning_on_another_host_without_a_network_btl_is_refused() {
    let Some(cluster) = Cluster::start() else { return };
    let job = cluster.mpirun("-H node1:1,node2:1 -n 1 --mca btl sm,self");
    let job = job.arg(Tree::installed().compile("dynamic")).words("leave linger").run();
    job.failure().says("no btl component can reach the other job's nodes");
}

#[test]
fn children_take_the_spare_slots_of_other_hosts() {
    let Some(cluster) = Cluster::start() else { return };
    let program = Tree::installed().compile("dynamic");
    let job = cluster.mpirun("-H node1:1,node2:2,node3:1 -n 2").arg(&program);
    let job = job.words("leave tell-host 2").run();
    assert_eq!(job.success().quiet().sorted_lines(), ["node2", "node3", "ok"]);
    passes(cluster.mpirun("-H node1,node2,node3 -x SEVERAL_NODES=1").arg(&program).arg("names"));
}

#[test]
fn they_work_under_slurm() {
    let Some(cluster) = Cluster::with_slurm() else { return };
    let tree = Tree::installed();
    for protocol in ["--mpi=pmi2", "--mpi=pmix"] {
        let srun =
            || cluster.job("srun").words("-N 1 -n 2 --overcommit --kill-on-bad-exit").arg(protocol);
        passes(srun().arg(tree.compile("sessions")));
        for words in ["", "mixed 1"] {
            let srun = cluster.job("srun").words("-N 2 -n 4 --overcommit --kill-on-bad-exit");
            passes(srun.arg(protocol).arg(tree.compile("subgroups")).words(words));
        }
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
