//! Plugins from another time, compiler or world. The loader's own tests have more such cases.

use super::*;

/// The version of a compiler, as it writes it into what it builds.
fn version_of(rustc: &Path) -> String {
    let job = Command::new(rustc).arg("--version").output().unwrap();
    String::from_utf8(job.stdout).unwrap().trim().replace("rustc", "rustc version")
}

/// These share a test because each needs a whole build of the SDK. Since the interfaces differ,
/// the loader compares the layouts that two compilers made.
#[test]
fn a_lone_program_makes_a_project_that_loads_from_an_older_sdk_and_another_compiler() {
    let Some(rustc) = std::env::var_os("MORTISE_TEST_RUSTC").map(PathBuf::from) else {
        return mortise_tests::skip("MORTISE_TEST_RUSTC to name another version of rustc");
    };
    let version = version_of(&rustc);
    assert_ne!(version, version_of(Path::new("rustc")), "MORTISE_TEST_RUSTC is our own version");
    let lone = Job::new("cp").arg(Tree::installed().bin("mortise")).arg(".").run();
    let mut project =
        Project::made_by(&lone.success().folder().join("mortise"), "btl", "elder", &[]);
    project.rustc = Some(rustc);
    // The interface as it was before `leave`.
    let interface = project.read("mortise-sdk/framework/abi/src/btl/mod.rs");
    let (start, end) =
        (interface.find("fn leave(").unwrap(), interface.find("\nimpl BtlRef").unwrap());
    let start = interface[..start].rfind("\n\n").unwrap();
    project.replace("mortise-sdk/framework/abi/src/btl/mod.rs", &interface[start..end], "\n}\n");

    let plugin = project.build();
    let is_theirs =
        fs::read(&plugin).unwrap().windows(version.len()).any(|it| it == version.as_bytes());
    assert!(is_theirs, "{} was not built by {version}", plugin.display());
    // `MPI_Finalize` calls the method that it lacks.
    assert_holds(&explained(&plugin, ""), "within a node btl/elder");
    check(&plugin, "").run().success();

    let source = "mortise-sdk/framework/abi/src/lib.rs";
    project.replace(source, "oldest_host: ($major, 0)", "oldest_host: ($major, 999)");
    is_refused(&project.build(), "needs btl interface 2.999; this Mortise has");
}

#[test]
fn a_truncated_file_and_a_library_that_is_no_plugin_get_a_few_lines() {
    let tree = Tree::installed();
    let whole = fs::read(tree.prefix().join("lib/mortise/mca_coll_basic.so")).unwrap();
    let scratch = Job::new("cc").words("-shared -o other.so other.c").file("other.c", "int other;");
    let scratch = scratch.file("cut.so", &whole[..whole.len() / 10]).run();
    is_refused(&scratch.success().folder().join("cut.so"), "is truncated: it has");
    is_refused(&scratch.folder().join("other.so"), "is a shared library, but not a Mortise plugin");
}

#[track_caller]
fn is_refused(plugin: &Path, reason: &str) {
    let tree = Tree::installed();
    let job = tree.mpirun("-n 2 --plugin").arg(plugin).arg(tree.compile("one_of_each"));
    for refusal in [job.run(), check(plugin, "").run()] {
        assert!(refusal.failure().says(reason).stderr.lines().count() <= 5, "{}", refusal.stderr);
    }
}
