//! At its default settings, the kit catches each fault that `tests/plugins/faulty` can seed.

use mortise_mca::{Dialect, Mca, Sources};

use super::*;

fn plugin() -> PathBuf {
    Tree::installed().plugin("mca_faulty")
}

fn check_faulty(framework: &str, fault: &str) -> Job {
    // `--plugin` alone would switch the add-on on.
    let others = if framework == "addon" { "" } else { "--mca addon ^faulty" };
    let options =
        format!("--component {framework}/faulty --mca {framework}_faulty_fault {fault} {others}");
    let job = Tree::installed().tool("mortise", "check").arg(plugin()).words(&options);
    job.time_limit(Duration::from_secs(900))
}

/// Each framework of the plugin, with the faults that it has.
fn faults() -> Vec<(&'static str, Vec<String>)> {
    let mut sources = Sources::new("mortise");
    sources.plugin(&plugin()).unwrap();
    let mca = Mca::new(&sources, Dialect::default()).unwrap();
    mortise_runtime::conventions::declare_all(&mca);
    let of_framework = |name| {
        let parameter = mca.parameter(&format!("{name}_faulty_fault"));
        let parameter = parameter.unwrap_or_else(|| panic!("no fault is seeded in `{name}`"));
        (name, parameter.spec.choices.iter().skip(1).map(|it| it.name.to_string()).collect())
    };
    mca.load_all().unwrap().iter().map(|framework| of_framework(framework.name)).collect()
}

fn catches_all(is_wanted: impl Fn(&str) -> bool) {
    let (all, mut missed) = (faults(), Vec::new());
    assert!(all.iter().map(|(_, faults)| faults.len()).sum::<usize>() >= 40);
    for (framework, faults) in all.iter().filter(|(framework, _)| is_wanted(framework)) {
        check_faulty(framework, "none").words("--cases 7").run().success();
        for fault in faults {
            let report = check_faulty(framework, fault).run();
            if !report.stdout.contains(&format!("{framework}/faulty FAILED")) {
                missed.push(format!("{framework}/{fault}: {}{}", report.stdout, report.stderr));
            }
        }
    }
    assert!(missed.is_empty(), "the kit has missed\n{}", missed.join("\n"));
}

#[test]
fn in_collectives_and_kernels() {
    catches_all(|framework| ["coll", "op"].contains(&framework));
}

#[test]
fn in_all_other_frameworks() {
    catches_all(|framework| !["coll", "op"].contains(&framework));
}

#[test]
fn a_lossy_collective_passes_within_the_tolerance_that_it_states() {
    let lossy = |options: &str| {
        let case = "--case allreduce:only,ranks=5,count=100,element=double";
        check_faulty("coll", "doubles_through_floats").words(case).words(options).run()
    };
    assert_holds(&lossy("").exits(1).stdout, "has a wrong receive buffer");
    let stated = lossy("--mca coll_faulty_tolerance 1e-6");
    assert_holds(&stated.success().stdout, "passed 1 case, with a tolerance of 1e-6");
    lossy("--mca coll_faulty_tolerance 1e-6 --tolerance 1e-12").exits(1);
}

#[test]
fn a_case_takes_values_that_the_kit_does_not_list() {
    let run = |case: &str| check_faulty("coll", "from_hundred_ranks").arg("--case").arg(case).run();
    run("allreduce:only, ranks=99, count=77777B, op=MPI_MAX, element=MPI_DOUBLE").success();
    assert_holds(&run("allreduce:only,ranks=101").exits(1).stdout, "allreduce:only,ranks=101");
    run("allreduce:only,ranks=0").failure().says("a number from 1 to 65536");
    run("allreduce:only,op=band,element=double").failure().says("do not go together");
}

#[test]
fn a_case_runs_in_one_process_with_its_events_and_a_backtrace() {
    let debug = |framework, fault, case| {
        check_faulty(framework, fault).words("--debug --case").arg(case).run()
    };
    let crash = debug("coll", "writes_roots_buffer", "bcast:only,ranks=2,guard=end");
    for part in ["coll: faulty", "it wrote to a buffer that it may only read", "faulty_bcast"] {
        assert_holds(&crash.stderr, part);
    }
    // These ranks are threads.
    assert_holds(&debug("osc", "none", "put,ranks=3,nodes=2").success().stdout, "passed 1 case");
    assert_holds(
        &debug("osc", "odd_get", "get,ranks=2,count=9,element=byte").exits(1).stdout,
        "wrong result",
    );
    assert_holds(
        &debug("fcoll", "fifth_rank", "read_all,ranks=5").exits(1).stdout,
        "rank 4 read 0 bytes",
    );
}

#[test]
fn an_mpi_call_from_inside_a_component_ends_the_job_and_says_so() {
    let options =
        "-n 2 --mca addon ^faulty --mca coll_faulty_priority 99 --mca coll_faulty_fault calls_mpi";
    let job = Tree::installed().mpirun(options).arg("--plugin").arg(plugin());
    let job = job.arg(Tree::installed().compile("barriers")).run();
    job.failure().says("MPI_Comm_rank was called from inside a component").says("libmca_faulty.so");
}

#[test]
fn a_wrapper_that_changes_frames_sees_all_of_a_large_message() {
    let tree = Tree::installed();
    for options in ["", "--virtual-nodes 2"] {
        let job = tree.mpirun("-n 2 --explain --plugin").arg(plugin()).words(options);
        let job = job.arg(tree.compile("one_large_message")).run();
        let mut words = job.success().stderr.split_whitespace();
        words.find(|word| *word == "addon_faulty_scrambled");
        assert!(words.next().unwrap().parse::<usize>().unwrap() > 8 << 20, "{}", job.stderr);
    }
}
