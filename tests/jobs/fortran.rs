//! The three Fortran bindings. Each program checks itself, and its rank 0 prints `ok`.

use std::path::{Path, PathBuf};

use mortise_tests::{Job, Tree, repository, require, skip};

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
fn a_program_built_with_mpichs_include_file() {
    let Some(mpich) = std::env::var_os("MORTISE_TEST_MPICH").map(PathBuf::from) else {
        return skip("MPICH, in MORTISE_TEST_MPICH");
    };
    if require("gfortran") {
        let built = Job::new("gfortran").words("-O2 -o program -I").arg(mpich.join("include"));
        let library = Tree::installed().prefix().join("lib/libmpifort.so.12");
        let rpath = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
        let built = built.arg(source("include_file.f")).arg(library).arg(rpath).run();
        succeeds(&built.success().folder().join("program"), "-n 2");
    }
}
