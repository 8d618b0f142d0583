//! What sources and their build scripts expect of `mpi.h` and the library's names.

use mortise_tests::{Job, Tree, mpich, repository, require};

fn script(text: &str) -> Job {
    let job = Job::new("sh").args(["-ec", text]).env("TREE", Tree::installed().prefix());
    job.env("TESTS", repository().join("tests"))
}

#[test]
fn c_knows_fortrans_ignored_statuses() {
    if require("gfortran") {
        let text = r#"
            "$TREE/bin/mpicc" -fPIC -c "$TESTS/fortran/ignored.c" -o half.o
            "$TREE/bin/mpicc" -shared half.o -o half.so
            for rest in half.o "half.o -fno-pie -no-pie" ./half.so "half.o -fno-underscoring" "half.o -ff2c"; do
                "$TREE/bin/mpifort" "$TESTS/fortran/ignored.f90" $rest
                ./a.out
            done"#;
        assert_eq!(script(text).run().success().stdout, "ok\n".repeat(5));
    }
}

/// As `AC_CHECK_LIB(mpi, ...)` does it: no header, and a prototype of its own.
#[test]
fn a_configure_script_can_link_to_libmpi() {
    let text = r#"
        echo 'char MPI_Comm_f2c(), PMPI_Status_c2f(); int main() { return MPI_Comm_f2c() + PMPI_Status_c2f(); }' > a.c
        cc a.c -L"$TREE/lib" -lmpi
        readelf -d a.out | grep -o 'libmpi[^]]*'
        "$TREE/bin/mpicc" "$TESTS/c/api_environment.c" -pthread -lmpi -lm
        ./a.out"#;
    assert_eq!(script(text).run().success().stdout, "libmpi_abi.so.1\nok\n");
    // mpi4py's wheel, among others, would open it and take it for MPICH's.
    assert!(!Tree::installed().prefix().join("lib/libmpi.so").exists());
}

#[test]
fn the_version_is_a_string_and_three_numbers() {
    let text = r#"
        echo MORTISE_VERSION MORTISE_VERSION_MAJOR MORTISE_VERSION_MINOR MORTISE_VERSION_PATCH |
            "$TREE/bin/mpicc" -include mpi.h -E -P - | tail -1"#;
    let version = env!("CARGO_PKG_VERSION");
    let expected = format!("{version:?} {}\n", version.replace('.', " "));
    assert_eq!(script(text).run().success().stdout, expected);
}

#[test]
fn the_strict_header_hides_the_additions() {
    let text = r#"echo 'MPI_Fint handle;' > a.c; "$TREE/bin/mpicc" -include mpi.h -c a.c $STRICT"#;
    script(text).run().success();
    script(text).env("STRICT", "-DMORTISE_STRICT_ABI").run().failure().says("unknown type name");
}

#[test]
fn the_users_folders_are_searched_first() {
    let text = r#"
        mkdir own
        echo 'int own(void);' > own/mpi.h
        echo 'int own(void) { return 0; }' | cc -shared -xc - -o own/libmpifort_abi.so
        printf '#include <mpi.h>\nint main(void) { return (*own)(); }\n' > a.c
        "$TREE/bin/mpicc" -Iown -Lown a.c -lmpifort_abi"#;
    script(text).run().success();
}

#[test]
fn a_program_without_the_additions_runs_on_mpich() {
    let Some(mpich) = mpich() else { return };
    let text = r#"
        "$TREE/bin/mpicc" "$TESTS/c/portable.c" -Wl,-z,now
        "$MPICH/bin/mpiexec" -iface lo -n 2 env LD_PRELOAD="$MPICH/lib/libmpi_abi.so.1" ./a.out"#;
    let job = script(text).env("MPICH", mpich).env("UCX_TLS", "self,sm").run();
    assert_eq!(job.success().stdout, "MPICH 3\n");
}
