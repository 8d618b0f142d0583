//! Stuck jobs, failures, limits and misuse.

mod failures;
mod limits;
mod stuck;

use mortise_tests::{Job, Tree};

/// A job of `tests/c/PROGRAM.c`.
fn job(options: &str, program: &str, arguments: &str) -> Job {
    let tree = Tree::installed();
    tree.mpirun(options).arg(tree.compile(program)).words(arguments)
}

/// `mpirun`, with the daemon of any other host run here.
fn over_daemons(options: &str) -> Job {
    let job = Tree::installed().mpirun(options).words("--mca btl_tcp_if_include lo");
    job.args(["--mca", "plm_ssh_agent", "sh -c 'eval \"exec $1\"'"])
}
