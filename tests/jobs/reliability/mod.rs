//! Stuck jobs, failures, limits and misuse.

mod stuck;

use mortise_tests::{Job, Tree};

/// A job of `tests/c/PROGRAM.c`.
fn job(options: &str, program: &str, arguments: &str) -> Job {
    let tree = Tree::installed();
    tree.mpirun(options).arg(tree.compile(program)).words(arguments)
}
