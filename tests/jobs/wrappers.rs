//! `mpicc` and its kin.

use mortise_tests::Tree;

#[test]
fn queries_are_answered_in_one_line() {
    let tree = Tree::installed();
    for (words, expected) in [
        ("--showme:compile", "-IP/include"),
        ("-showme:link", "-LP/lib -Wl,-rpath,P/lib -lmpi_abi"),
        ("--showme:incdirs", "P/include"),
        ("--showme:libdirs", "P/lib"),
        ("--showme:libs", "mpi_abi"),
        ("--showme:command", "cc"),
        ("-show", "cc -IP/include -LP/lib -Wl,-rpath,P/lib -lmpi_abi"),
        ("-link-info", "cc -IP/include -LP/lib -Wl,-rpath,P/lib -lmpi_abi"),
        ("-compile-info", "cc -IP/include"),
        ("-show-link-info", "-LP/lib -Wl,-rpath,P/lib -lmpi_abi"),
        ("-c a.c --showme", "cc -c a.c -IP/include"),
    ] {
        let answer = tree.tool("mpicc", words).run();
        let answer = answer.success().stdout.replace(tree.prefix().to_str().unwrap(), "P");
        assert_eq!(answer, format!("{expected}\n"), "{words}");
    }
    let version = tree.tool("mpicxx", "--showme:version").run();
    assert!(version.success().stdout.ends_with("(Language: C++)\n"));
    for name in ["mpifort", "mpif90", "mpif77"] {
        let answer = tree.tool(name, "-show").run();
        let answer = &answer.success().stdout;
        assert!(
            answer.starts_with("gfortran -I") && answer.ends_with(" -lmpifort_abi -lmpi_abi\n")
        );
    }
    tree.tool("mpicc", "--showme:nothing").run().exits(1).says("unknown option");
}

#[test]
fn the_compiler_and_its_flags_can_be_changed() {
    let mpicc = |words| Tree::installed().tool("mpicc", words);
    let job = mpicc("-c a.c").env("OMPI_CC", "echo 'my cc'").env("OMPI_CFLAGS", "-O3").run();
    assert!(job.success().stdout.starts_with("my cc -O3 -c a.c -I"));
    mpicc("a.c").env("MORTISE_CC", "no-such-cc").run().exits(127).says("cannot run the C compiler");
    mpicc("-v").run().success();
}
