//! The C library, through the self-checking programs `tests/c/api_*.c`.

use mortise_table::function::{conversions, standard_functions};
use mortise_tests::{Finished, Job, Tree};

fn run(program: &str, ranks: usize, words: &str) -> Finished {
    let tree = Tree::installed();
    tree.mpirun(&format!("-n {ranks}")).arg(tree.compile(program)).words(words).run()
}

fn passes(program: &str) {
    for ranks in [1, 2, 5] {
        assert_eq!(run(program, ranks, "").success().quiet().stdout, "ok\n", "on {ranks} ranks");
    }
}

#[test]
fn point_to_point() {
    passes("api_point_to_point");
}

#[test]
fn matching_at_its_extremes() {
    assert_eq!(run("matching", 3, "").success().quiet().stdout, "ok\n");
}

#[test]
fn datatypes() {
    passes("api_datatypes");
    assert_eq!(run("strides", 1, "").success().quiet().stdout, "ok\n");
}

#[test]
fn collectives() {
    passes("api_collectives");
}

#[test]
fn a_blocking_collective_may_cross_a_nonblocking_one() {
    assert_eq!(run("api_collectives", 3, "crossing").success().quiet().stdout, "ok\n");
}

#[test]
fn communicators() {
    passes("api_communicators");
}

#[test]
fn making_a_communicator_waits_for_every_rank() {
    assert_eq!(run("constructors_wait", 4, "").success().quiet().stdout, "ok\n");
}

#[test]
fn every_call_makes_progress() {
    let tree = Tree::installed();
    let program = tree.compile("progress");
    for (machine, level) in [
        ("", "single"),
        ("--mca mpi_yield_when_idle 1", "threads"),
        ("--virtual-nodes 2", "single"),
    ] {
        let job = tree.mpirun(machine).words("-n 2 --mca pml_ob1_eager_credit 64KiB");
        assert_eq!(job.arg(&program).arg(level).run().success().quiet().stdout, "ok\n");
    }
}

#[test]
fn ranks_that_disagree_do_not_hang() {
    let tree = Tree::installed();
    let program = tree.compile("disagreement");
    for machine in ["-n 5", "-n 5 --mca coll ^sm", "-n 6 --virtual-nodes 2"] {
        assert_eq!(tree.mpirun(machine).arg(&program).run().success().quiet().stdout, "ok\n");
    }
}

#[test]
fn topologies() {
    passes("api_topologies");
}

#[test]
fn environment() {
    passes("api_environment");
}

#[test]
fn conversions_and_the_promises_of_other_headers() {
    passes("api_conversions");
}

#[test]
fn errors_that_return() {
    passes("api_errors");
}

#[test]
fn a_program_needs_no_launcher() {
    let program = Tree::installed().compile("api_environment");
    assert_eq!(Job::new(program).run().success().quiet().stdout, "ok\n");
}

#[test]
fn a_fatal_error_names_the_call_the_rank_and_the_argument() {
    run("api_errors", 3, "fatal")
        .exits(6)
        .says("MPI_ERR_RANK: MPI_Send: dest is 99, but the communicator has ranks 0 to 2")
        .says("rank 1");
}

#[test]
fn an_abort_ends_the_job_with_its_code() {
    run("api_errors", 3, "abort").exits(42).says("MPI_Abort was called with code 42");
    run("api_errors", 1, "early-abort").exits(43).says("MPI_Abort was called with code 43");
    run("api_errors", 1, "late-abort").exits(44).says("MPI_Abort was called with code 44");
}

#[test]
fn calls_before_and_after_mpi_are_refused() {
    run("api_errors", 1, "early").failure().says("MPI_Barrier: MPI has not been initialised");
    run("api_errors", 1, "late").failure().says("MPI_Barrier: MPI has been finalised");
}

#[test]
fn the_library_exports_every_function_and_none_of_its_own() {
    let library = Tree::installed().prefix().join("lib/libmpi_abi.so.1");
    let listing = Job::new("nm").words("-D --defined-only --just-symbols").arg(library).run();
    let names = standard_functions().into_iter().chain(conversions()).map(|function| function.name);
    let mut expected: Vec<_> = names.flat_map(|name| [format!("P{name}"), name]).collect();
    for name in ["F_STATUS", "F_STATUSES", "F08_STATUS", "F08_STATUSES"] {
        expected.push(format!("MPI_{name}_IGNORE"));
    }
    // Every library that links the plugin boundary has its header.
    expected.push("mortise_plugin".into());
    expected.sort();
    let mut exported = listing.success().sorted_lines();
    // The Fortran library calls these twins of some functions, and shares these common blocks.
    exported.retain(|name| {
        !["mortise_fortran_", "mortise_status"].iter().any(|it| name.starts_with(it))
    });
    assert_eq!(exported, expected);
}

#[test]
fn the_example_gets_the_exact_answer() {
    let tree = Tree::installed();
    let source = mortise_tests::repository().join("examples/heat.c");
    let heat = tree.compile_with("mpicc", &source, "heat", ["-O2", "-lm"]);
    let job =
        tree.mpirun("-n 3 --explain --mca coll_tuned_allreduce_algorithm ring").arg(heat).run();
    assert!(job.success().stdout.starts_with("3 ranks: 87.2"), "{}", job.stdout);
    assert!(job.stderr.contains("tuned:ring"), "{}", job.stderr);
}
