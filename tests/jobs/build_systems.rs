//! Build systems find Mortise for C, C++ and Fortran, and build `tests/projects/ranks` with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mortise_tests::{Finished, Job, Tree, repository, require};

const PROGRAMS: [&str; 3] = ["in_c", "in_cpp", "in_fortran"];

fn project() -> PathBuf {
    repository().join("tests/projects/ranks")
}

/// Runs a script that has the project's folder as `$1`, with our programs first on its `PATH`.
fn build(script: &str) -> Job {
    let path = [Tree::installed().prefix().join("bin").into(), std::env::var_os("PATH").unwrap()];
    let path: OsString = path.join(":".as_ref());
    let job = Job::new("sh").args(["-ec", script, "sh"]).arg(project()).env("PATH", path);
    job.time_limit(std::time::Duration::from_secs(600))
}

fn all_run(built: &Finished, folder: impl AsRef<Path>) {
    for program in PROGRAMS.map(|name| built.success().folder().join(&folder).join(name)) {
        let job = Tree::installed().mpirun("-n 2").arg(program).run();
        assert_eq!(job.success().stdout, "2 ranks\n2 ranks\n");
    }
}

#[test]
fn cmake_finds_it_on_the_path() {
    if require("gfortran") && require("cmake") && require("ninja") {
        let built = build(r#"cmake -G Ninja -S "$1" -B build; ninja -C build"#).run();
        all_run(&built, "build");
        let launcher = format!("launcher: {}\n", Tree::installed().bin("mpiexec").display());
        assert!(built.stdout.contains(&launcher), "{}", built.stdout);
    }
}

#[test]
fn meson_finds_it_on_the_path() {
    if require("gfortran") && require("meson") {
        all_run(&build(r#"meson setup build "$1"; ninja -C build"#).run(), "build");
    }
}

#[test]
fn pkg_config_gives_the_flags() {
    if require("gfortran") && require("pkg-config") {
        let script = r#"
            cc "$1/ranks.c" -o in_c $(pkg-config --cflags --libs mortise)
            c++ "$1/ranks.cpp" -o in_cpp $(pkg-config --cflags --libs mpi-cxx)
            gfortran "$1/ranks.f90" -o in_fortran $(pkg-config --cflags --libs mortise-fort)"#;
        let folder = Tree::installed().prefix().join("lib/pkgconfig");
        all_run(&build(script).env("PKG_CONFIG_PATH", folder).run(), ".");
    }
}
