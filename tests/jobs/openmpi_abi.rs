//! Programs that were built with the headers, modules and libraries of Open MPI 4.1 and 5.0.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mortise_tests::{Job, Tree, open_mpi, repository, require};

fn ours() -> PathBuf {
    Tree::installed().prefix().join("lib/mortise/abi/openmpi")
}

/// Compiles in `tests/`, links with an RPATH to the real libraries, and expects `ok` of each job.
fn passes(prefix: &Path, compile: &str, jobs: &[&str]) {
    let runs = jobs.iter().map(|options| format!("$MPIRUN {options} ./a.out"));
    let script = format!(
        "HERE=$PWD; (cd $TESTS; {compile} -w -I$THEIRS/include -o $HERE/a.out -L$THEIRS/lib -lmpi -lm \
         -Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$THEIRS/lib 2>$HERE/log || ! cat $HERE/log >&2); {}",
        runs.collect::<Vec<_>>().join("; ")
    );
    let job = Job::new("bash").args(["-ec", &script]).env("THEIRS", prefix).env("OURS", ours());
    let job = job.env("TESTS", repository().join("tests"));
    let job = job.env("MPIRUN", Tree::installed().bin("mpirun")).run();
    assert_eq!(job.success().quiet().stdout, "ok\n".repeat(jobs.len()), "{compile}");
}

#[test]
fn the_tests_of_the_c_library_pass() {
    let Some([_, newer]) = open_mpi() else { return };
    let sources = std::fs::read_dir(repository().join("tests/c")).unwrap();
    let names = sources.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let others = ["file_rules.c", "window_rules.c"];
    let names: Vec<_> =
        names.filter(|it| it.starts_with("api_") || others.contains(&&**it)).collect();
    assert!(names.len() >= 10, "{names:?}");
    for name in names {
        passes(&newer, &format!("cc -pthread c/{name}"), &["-n 2"]);
    }
}

#[test]
fn what_its_programs_count_on_holds() {
    let Some([older, newer]) = open_mpi() else { return };
    passes(&older, "cc -fno-pie -no-pie c/openmpi_abi.c", &["-n 2"]);
    passes(&newer, "cc c/openmpi_abi.c", &["-n 3", "-n 4 --virtual-nodes 2"]);
    // This one holds no copy of an object.
    passes(&newer, "cc -fPIC c/openmpi_abi.c", &["-n 2"]);
}

#[test]
fn a_revoked_communicator_ends_its_operations_on_every_rank() {
    let Some([_, newer]) = open_mpi() else { return };
    let jobs = [
        "-n 2",
        "-n 3 --mca coll_sm_single_copy always",
        "-n 3 --mca btl tcp,self",
        "-n 4 --virtual-nodes 2",
    ];
    passes(&newer, "cc c/openmpi_revoke.c", &jobs);
}

#[test]
fn a_cpp_program_of_version_4_loads() {
    let Some([older, _]) = open_mpi() else { return };
    if require("g++") {
        let compile = "g++ c/openmpi_cxx.cpp -Wl,--no-as-needed $OURS/libmpi{_cxx,}.so.40";
        passes(&older, compile, &["-n 1"]);
    }
}

#[test]
fn the_fortran_tests_pass() {
    let Some([older, newer]) = open_mpi().filter(|_| require("gfortran")) else { return };
    let passes = |prefix: &Path, files: &str, job: &str| {
        let libraries = "-lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh";
        let compile = format!("cd fortran; gfortran -J$HERE -I$THEIRS/lib {files} {libraries}");
        passes(prefix, &compile, &[job]);
    };
    // These two use what MPI 4.0 added.
    passes(&newer, "module_mpi.f90", "-n 3");
    passes(&newer, "bytes.f90", "-n 1");
    for prefix in [&older, &newer] {
        passes(prefix, "include_file.f", "-n 2");
        passes(prefix, "include_file.f -ffree-form -fno-pie -no-pie", "-n 3");
        passes(prefix, "module_f08.F90 -DOPEN_MPI", "-n 2");
        passes(prefix, "openmpi.f90", "-n 2");
    }
    passes(&newer, "mixed.f90 mixed.c", "-n 1");
    passes(&newer, "ignored.f90 ignored.c", "-n 1");
}

/// The symbols that these libraries define, each with its size unless it is a function.
fn exported(folder: &Path, libraries: &[&str]) -> BTreeMap<String, Option<u64>> {
    let files = libraries.iter().map(|name| folder.join(format!("{name}.so.40")));
    let listing = Job::new("nm").words("--dynamic --defined-only --portability").args(files).run();
    let symbol = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, "T" | "W", ..] => Some((name.into(), None)),
        [name, _, _, size] => Some((name.into(), u64::from_str_radix(size, 16).ok())),
        _ => None,
    };
    listing.success().stdout.lines().filter_map(symbol).collect()
}

#[test]
fn every_symbol_that_a_program_can_bind_is_exported_with_its_size() {
    let Some(prefixes) = open_mpi() else { return };
    let fortran = ["libmpi", "libmpi_mpifh", "libmpi_usempi_ignore_tkr", "libmpi_usempif08"];
    for prefix in prefixes {
        let header =
            Job::new("cc").words("-E -P -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 -include mpi.h -I");
        let header = header.arg(prefix.join("include")).arg(prefix.join("include/mpi-ext.h")).run();
        let is_apart = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let declared: BTreeSet<_> = header.success().stdout.split(is_apart).collect();
        let in_c = |name: &str| declared.contains(name);
        let in_fortran = |name: &str| {
            let is_external =
                name.trim_start_matches('p').starts_with("mpi") && name.ends_with('_');
            // Two that no header or module declares.
            let is_stray = name.contains("_f90_") && !name.contains("_create_")
                || name.contains("ineighbor_alltoallv_init");
            is_external && !is_stray || name.contains("_MOD_") || name.starts_with("ompi_f08_")
        };
        let parts = [(&fortran[..1], &in_c as &dyn Fn(&str) -> bool), (&fortran, &in_fortran)];
        for (libraries, is_public) in parts {
            let mut theirs = exported(&prefix.join("lib"), libraries);
            theirs.retain(|name, _| is_public(name));
            assert!(theirs.len() > 900, "only {} symbols were compared", theirs.len());
            let ours = exported(&ours(), libraries);
            // Open MPI's own libraries disagree on the size of a common block.
            let is_common =
                |name: &str| name.starts_with("mpi_fortran_") && ours.contains_key(name);
            theirs.retain(|name, size| ours.get(name) != Some(size) && !is_common(name));
            assert!(theirs.is_empty(), "{}: {theirs:?}", prefix.display());
        }
    }
}
