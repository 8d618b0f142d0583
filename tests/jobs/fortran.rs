//! The three Fortran bindings. Each program checks itself, and its rank 0 prints `ok`.

use std::path::{Path, PathBuf};
use std::process::Command;

use mortise_tests::{Job, Tree, mpich, profile, repository, require};

fn source(file: &str) -> PathBuf {
    repository().join("tests/fortran").join(file)
}

/// Compiles a program of `tests/fortran/` with `mpifort`, and runs it under these options.
fn passes(file: &str, flags: &str, options: &str) {
    if require("gfortran") {
        let name = format!("fortran-{file}{}", flags.replace([' ', '/'], ""));
        let flags = ["-O2", "-fcheck=bounds"].into_iter().chain(flags.split_whitespace());
        succeeds(&Tree::installed().compile_with("mpifort", &source(file), &name, flags), options);
    }
}

fn succeeds(program: &Path, options: &str) {
    assert_eq!(
        Tree::installed().mpirun(options).arg(program).run().success().quiet().stdout,
        "ok\n"
    );
}

#[test]
fn the_include_file_in_fixed_form() {
    passes("include_file.f", "", "-n 2");
}

#[test]
fn the_include_file_in_free_form_and_a_fixed_address() {
    passes("include_file.f", "-ffree-form -fno-pie -no-pie", "-n 3");
}

#[test]
fn the_mpi_module() {
    passes("module_mpi.f90", "-std=f2018", "-n 3");
}

#[test]
fn the_mpi_f08_module() {
    passes("module_f08.f90", "-std=f2018", "-n 2");
}

#[test]
fn array_sections_with_gaps() {
    passes("sections.f90", "-std=f2018", "-n 2");
}

#[test]
fn sessions_partitions_and_spawning() {
    passes("processes.f90", "-std=f2018", "-n 2");
}

#[test]
fn a_profiler_can_replace_a_procedure() {
    passes("profiled.f90", "", "-n 2");
}

#[test]
fn handles_and_attributes_are_shared_with_c() {
    if require("gfortran") {
        let tree = Tree::installed();
        let c_half = tree.compile_with("mpicc", &source("mixed.c"), "mixed.o", ["-c"]);
        succeeds(&tree.compile_with("mpifort", &source("mixed.f90"), "mixed", [c_half]), "-n 1");
    }
}

#[test]
fn han_scatters_with_send_arguments_only_at_the_root() {
    if require("gfortran") {
        let tree = Tree::installed();
        let program =
            tree.compile_with("mpifort", &source("scatter.f"), "fortran-scatter", ["-O2"]);
        let job = tree.mpirun("-n 6 --virtual-nodes 3 --mca coll_han_priority 100 --explain");
        let job = job.arg(program).run();
        assert_eq!(job.success().stdout, "ok\n");
        let explained = job.stderr.lines().find(|line| line.trim().starts_with("scatter "));
        assert!(explained.is_some_and(|line| line.contains("han:")), "{}", job.stderr);
    }
}

#[test]
fn a_program_built_with_mpichs_include_file() {
    let Some(mpich) = mpich() else { return };
    if require("gfortran") {
        let built = Job::new("gfortran").words("-O2 -o program -I").arg(mpich.join("include"));
        let library = Tree::installed().prefix().join("lib/libmpifort.so.12");
        let rpath = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
        let built = built.arg(source("include_file.f")).arg(library).arg(rpath).run();
        succeeds(&built.success().folder().join("program"), "-n 2");
    }
}

#[test]
fn without_a_compiler_only_the_modules_are_left_out() {
    let prefix = tempfile::tempdir().unwrap();
    let mut install = Command::new(env!("CARGO"));
    install.current_dir(repository()).env("MORTISE_FC", "no-such-gfortran");
    install.args(["xtask", "install", "--profile", &profile(), "--prefix"]).arg(prefix.path());
    let installed = install.output().unwrap();
    let said = String::from_utf8_lossy(&installed.stderr);
    assert!(installed.status.success() && said.contains("Left out the Fortran modules"), "{said}");
    assert!(!prefix.path().join("include/mpi.mod").exists());
    if require("gfortran") {
        let built = Job::new(prefix.path().join("bin/mpifort")).arg(source("include_file.f")).run();
        let job = Job::new(prefix.path().join("bin/mpirun")).words("-n 2");
        assert_eq!(job.arg(built.success().folder().join("a.out")).run().success().stdout, "ok\n");
    }
}
