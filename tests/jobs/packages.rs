//! The tarball and the wheel, installed outside the checkout.

use std::time::Duration;

use mortise_tests::{Finished, Job, profile, repository, require, skip};

/// Compiles a program with the `mpicc` on `PATH`, then without a run path, and counts its ranks.
/// Another has Open MPI's ABI.
const C_JOB: &str = r#"
    mpicc "$REPOSITORY/tests/c/survey.c" -o survey -lmpi
    ldd survey | grep "libmpi_abi.* => $PWD/" > /dev/null
    cc "$REPOSITORY/tests/c/survey.c" -o survey $(mpicc --showme:compile) -L"$(dirname $(which mpicc))/../lib" -lmpi
    mortise-exec ./survey > /dev/null
    echo 'extern char ompi_mpi_comm_world[512]; int MPI_Init(), MPI_Barrier(), MPI_Finalize();
          int main() { return MPI_Init(0, 0) || MPI_Barrier(ompi_mpi_comm_world) || MPI_Finalize(); }' > other.c
    cc other.c -o other "$(dirname $(which mpicc))/../lib/mortise/abi/openmpi/libmpi.so.40"
    mpirun -n 2 ./other
    mpirun -n 3 ./survey | wc -l
"#;

const ENVIRONMENT: &str = "python3 -m venv env; . env/bin/activate";

const PYTHON_JOB: &str = r#"
    mpiexec -n 3 python -c 'from mpi4py import MPI
total = MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank + 1)
if MPI.COMM_WORLD.rank == 0: print(MPI.Get_library_version()[:7], total)'
    printf 'from mpi4py import MPI\ndef meet():\n    MPI.COMM_WORLD.Barrier()\nmeet()\n' > meet.py
    mortise profile -n 2 python meet.py | grep -c '^  MPI_Barrier .* meet (meet.py:3)'
"#;

/// The status with which a script says that it cannot reach a package index.
const OFFLINE: i32 = 77;

/// How the variables begin by which cargo and pip find their tools, caches and registries.
const FOR_TOOLS: [&str; 8] =
    ["HOME", "CARGO_", "RUST", "PIP_", "SSL_", "REQUESTS_", "HTTP", "NO_PROXY"];

/// Unless a script says otherwise it builds what has been built for the other tests.
fn script(parts: &[&str]) -> Finished {
    let for_tools = std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_uppercase();
        FOR_TOOLS.iter().any(|start| name.starts_with(start))
    });
    (Job::new("bash").args(["-e", "-o", "pipefail", "-c", &parts.join("\n")]))
        .with(|command| command.envs(for_tools))
        .env("REPOSITORY", repository())
        .env("TARGET", mortise_tests::target())
        .env("MORTISE_BUILD_PROFILE", profile())
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        .time_limit(Duration::from_secs(30 * 60))
        .run()
}

#[test]
fn the_tarball() {
    let job = script(&[
        r#"here=$PWD"#,
        r#"tar xf "$(cd "$REPOSITORY"; cargo xtask dist --profile $MORTISE_BUILD_PROFILE --output $here)""#,
        r#"mv mortise-*-linux moved; PATH=$PWD/moved/bin:$PATH"#,
        C_JOB,
    ]);
    assert_eq!(job.success().stdout, "3\n");
}

#[test]
fn installing_again_leaves_no_old_source_in_the_sdk() {
    let job = script(&[
        "sources=$PWD/tree/share/mortise/sdk/framework/sdk/src; mkdir -p $sources",
        "touch $sources/coll.rs $sources/notes.txt",
        r#"tree=$PWD/tree; cd "$REPOSITORY""#,
        "cargo xtask install --profile $MORTISE_BUILD_PROFILE --prefix $tree",
        "ls $sources",
    ]);
    let names: Vec<_> = job.success().stdout.lines().collect();
    assert!(names.contains(&"lib.rs") && names.contains(&"notes.txt"), "{names:?}");
    assert!(!names.contains(&"coll.rs"), "{names:?}");
}

#[test]
fn the_wheel_with_mpi4py() {
    if !require("python3") {
        return;
    }
    let job = script(&[
        ENVIRONMENT,
        &format!("pip install -q --only-binary :all: mpi4py==4.1.2 || exit {OFFLINE}"),
        r#"pip wheel -q --no-index "$REPOSITORY"; pip install -q --no-index mortise-*.whl"#,
        C_JOB,
        PYTHON_JOB,
        "pip uninstall -qy mortise; find env -name 'libmpi*.so*' -o -name mpirun -o -name 'mca_*.so'",
    ]);
    if job.status == OFFLINE {
        return skip(&format!("a package index that has mpi4py: {}", job.stderr));
    }
    assert_eq!(job.success().stdout, "3\nMortise 6\n1\n");
}

#[test]
fn pip_with_a_git_url() {
    if !require("python3") || !require("git") {
        return;
    }
    let job = script(&[
        ENVIRONMENT,
        // Cargo would take what it built from the commit for a build of the working tree.
        r#"export CARGO_TARGET_DIR=$TARGET/outside MORTISE_BUILD_PROFILE=dev"#,
        r#"pip install -q --no-index --no-cache-dir "git+file://$REPOSITORY""#,
        C_JOB,
    ]);
    assert_eq!(job.success().stdout, "3\n");
}
