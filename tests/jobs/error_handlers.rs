//! The initial error handler, and those that calls are given.

use mortise_tests::{Job, Tree};

fn job(options: &str, words: &str) -> Job {
    let tree = Tree::installed();
    tree.mpirun(options).arg(tree.compile("initial_handler")).words(words)
}

#[test]
fn a_call_tells_the_handler_that_it_is_given() {
    let job = Tree::installed().mpirun("-n 2").arg(Tree::installed().compile("api_handlers"));
    assert_eq!(job.run().success().quiet().stdout, "ok\n");
}

#[test]
fn mpirun_names_the_initial_handler() {
    for (options, name) in [
        ("", "mpi_errors_are_fatal"),
        ("--initial-errhandler MPI_ERRORS_ABORT", "mpi_errors_abort"),
        ("-initial-errhandler mpi_errors_return --virtual-nodes 2", "mpi_errors_return"),
    ] {
        assert_eq!(job(&format!("-n 2 {options}"), name).run().success().quiet().stdout, "ok\n");
    }
    job("--initial-errhandler shrug", "").run().failure().says("mpi_errors_return, not `shrug`");
}

#[test]
fn a_later_part_may_have_its_own() {
    let first = job(
        "-n 1 --initial-errhandler return",
        "mpi_errors_return : -n 1 --initial-errhandler abort",
    );
    let both = first.arg(Tree::installed().compile("initial_handler")).arg("mpi_errors_abort");
    assert_eq!(both.run().success().quiet().stdout, "ok\n");
}

#[test]
fn children_have_the_one_that_the_spawn_names_and_not_their_parents() {
    for (options, words) in [
        ("-n 1", "mpi_errors_are_fatal spawn mpi_errors_return"),
        ("-n 1 --initial-errhandler return", "mpi_errors_return spawn"),
    ] {
        assert_eq!(job(options, words).run().success().quiet().stdout, "ok\nok\n");
    }
}

#[test]
fn a_failure_to_start_goes_to_the_handler() {
    let alone = |word, handler| {
        let job = Job::new(Tree::installed().compile("initial_handler")).arg(word);
        job.env("MORTISE_MCA_pml", "nonesuch").env("MORTISE_INITIAL_ERRHANDLER", handler).run()
    };
    assert_eq!(alone("unstarted", "return").success().stdout, "ok\n");
    assert_eq!(alone("no-session", "").success().stdout, "ok\n");
    alone("unstarted", "").failure().says("cannot use pml component");
    alone("unstarted", "shrug").failure().says("`MORTISE_INITIAL_ERRHANDLER` must be");
}
