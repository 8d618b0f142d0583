//! pml/ucx, on the transports of UCX that need no hardware.

use std::process::Command;

use mortise_tests::{Job, Tree, skip};

/// Values of `UCX_TLS`.
pub const UCX_TRANSPORTS: [&str; 2] = ["sm,self", "tcp,self"];

/// Lets pml/ucx be the default without an RDMA device.
const AS_IF_ON_INFINIBAND: &str =
    "-x MORTISE_MCA_pml_ucx_devices=any -x MORTISE_MCA_pml_ucx_tls=any";

#[must_use]
pub fn require_ucx() -> bool {
    let found = Command::new("pkg-config").args(["--exists", "ucx"]).status();
    found.is_ok_and(|status| status.success()) || {
        skip("UCX");
        false
    }
}

pub fn over_ucx(job: Job, transports: &str) -> Job {
    job.env("UCX_TLS", transports).env("UCX_NET_DEVICES", "lo")
}

/// `program` is the name of one in `tests/c`, and its arguments.
fn job(transports: &str, options: &str, program: &str) -> Job {
    let (tree, (name, words)) =
        (Tree::installed(), program.split_once(' ').unwrap_or((program, "")));
    let job = tree.mpirun("--mca btl_tcp_if_include lo").words(options);
    over_ucx(job, transports).arg(tree.compile(name)).words(words)
}

/// Each run is the options of `mpirun`, and the program.
fn all_pass(runs: &[(&str, &str)]) {
    for transports in UCX_TRANSPORTS.into_iter().filter(|_| require_ucx()) {
        for (options, program) in runs {
            let job = job(transports, options, program).env("OMPI_MCA_pml", "ucx").run();
            assert_eq!(job.success().quiet().stdout, "ok\n", "{program} over {transports}");
        }
    }
}

#[test]
fn matching_is_exact() {
    all_pass(&[("-n 1", "matching"), ("-n 3 --mca coll ^sm", "matching")]);
}

#[test]
fn messages_of_every_mode_and_datatype() {
    let programs = ["api_point_to_point", "api_datatypes", "api_errors", "partitioned"];
    all_pass(&programs.map(|program| ("-n 2", program)));
}

#[test]
fn collectives_and_communicators_need_no_btl() {
    let programs = ["api_collectives", "api_communicators", "disagreement"];
    all_pass(&programs.map(|program| ("-n 5 --mca btl self", program)));
}

#[test]
fn windows_files_and_add_ons() {
    all_pass(&[
        ("-n 2", "window_epoch"),
        ("-n 3 --mca btl self", "window_model 1 4 created allocated dynamic"),
        ("-n 3 --virtual-nodes 2", "window_model 2 2 created allocated dynamic"),
        ("-n 3 --virtual-nodes 2", "file_views 1 3"),
        ("-n 2 --mca addon verify", "api_point_to_point"),
    ]);
}

#[test]
fn threads_and_sleep() {
    let sleeping = "-n 2 --mca mpi_spin_time 0s --mca mpi_yield_time 0s";
    all_pass(&[("-n 2", "threads"), ("-n 1", "any_thread"), (sleeping, "api_point_to_point")]);
}

#[test]
fn sessions_and_other_jobs() {
    all_pass(&[
        ("-n 3", "sessions"),
        ("-n 5", "subgroups"),
        ("-n 2 --mca btl self", "dynamic spawn"),
        ("-n 1", "dynamic freed-send"),
        // The child's messages must fit UCX's queue, which was shorter in version 1.13.
        ("-n 1 -x UCX_MM_FIFO_SIZE=256 -x UCX_WARN_UNUSED_ENV_VARS=n", "dynamic last-word"),
    ]);
}

#[test]
fn a_connected_process_that_dies_on_another_node_ends_the_job() {
    if require_ucx() {
        let side = |ranks| job("tcp,self", &format!("{ranks} --mca pml ucx"), "dynamic abandoned");
        let server = side("-n 2 --virtual-nodes 2").start();
        side("-n 1").arg(server.lines(1).remove(0)).run().failure();
        server.wait().failure().says("lost the TCP connection");
    }
}

#[test]
fn a_stuck_job_shows_the_unmatched_message() {
    if require_ucx() {
        let options = "-n 2 --mca pml ucx --timeout 4 --report-state-on-timeout";
        let job = job("sm,self", options, "stuck communicator").run();
        job.exits(110).says("has 4 unmatched bytes from rank 0 with tag 7 on MPI_COMM_WORLD");
    }
}

#[test]
fn without_a_device_ucx_is_not_even_loaded() {
    let options = "-n 2 --explain --mca pml_ucx_devices absent0";
    let job = job("sm,self", options, "barriers").env("LD_DEBUG", "files").run();
    let log = &job.success().says(", pml/ob1").stderr;
    assert!(log.contains("mca_pml_ucx.so") && !log.contains("libucp"), "{log}");
}

#[test]
fn the_simulator_refuses_it() {
    if require_ucx() {
        let job = Tree::installed().tool("mortise", "simulate -n 2 --mca pml ucx bcast");
        over_ucx(job, "sm,self").run().failure().says("would bypass the model");
    }
}

#[test]
fn it_is_the_default_only_if_every_rank_has_its_network() {
    if !require_ucx() {
        return;
    }
    let program = Tree::installed().compile("api_point_to_point");
    let run = |applications: [&str; 3]| {
        let mut job = Tree::installed().mpirun("--explain");
        for (index, options) in applications.into_iter().enumerate() {
            job = job.args((index > 0).then_some(":")).words("-n 1").words(options).arg(&program);
        }
        over_ucx(job, "sm,self").run()
    };
    let (with, without) = (AS_IF_ON_INFINIBAND, "-x MORTISE_MCA_pml_ucx_devices=absent0");
    assert!(!run([with; 3]).success().says(", pml/ucx").stderr.contains("pml/ob1"));
    let (no_verbs, no_library) = (
        "-x MORTISE_MCA_pml_ucx_devices=any -x MORTISE_MCA_pml_ucx_tls=rc_verbs",
        &format!("{with} -x MORTISE_MCA_pml_ucx_library=libabsent.so"),
    );
    for applications in [[without, with, with], [with, with, no_verbs], [with, no_library, with]] {
        assert!(!run(applications).success().says(", pml/ob1").stderr.contains(", pml/ucx"));
    }
}

#[test]
fn asking_for_it_where_it_cannot_run_is_an_error() {
    let absent =
        job("sm,self", "-n 2 --mca pml ucx --mca pml_ucx_library libabsent.so", "barriers");
    absent.run().failure().says("cannot load libabsent.so").says("pml_ucx_library");
    if require_ucx() {
        let apart = job("self", "-n 2 --mca pml ucx", "api_point_to_point").run();
        // Both ranks may say it.
        let said = &apart.failure().stderr;
        assert!(said.contains("over UCX") && said.contains("UCX_TLS"), "{said}");
    }
}
