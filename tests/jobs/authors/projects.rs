//! From `mortise new` to a job, with nothing but an installed tree.

use mortise_tests::repository;

use super::*;

/// Builds and checks a template, and gives it with what a job says of it.
fn try_out(framework: &str) -> (Project, String) {
    let project = Project::new(framework, "mine");
    let explanation = project.try_out(&project.build(), framework);
    (project, explanation)
}

#[test]
fn coll() {
    let (project, explanation) = try_out("coll");
    assert_holds(&explanation, "allreduce mine:tree 1 call");
    let source = project.read("src/lib.rs");
    assert!(source.lines().count() <= 40 && !source.contains("unsafe"));
    assert_holds(&project.cargo("test --release"), "2 passed");

    let plugin = project.build();
    for (command, answer) in [
        ("info --param coll mine", "coll_mine_fanout"),
        ("explain -n 4 allreduce 8", "mine:tree"),
        ("simulate -n 9 allreduce 8", "mine:tree"),
    ] {
        let (name, rest) = command.split_once(' ').unwrap();
        let job = Tree::installed().tool("mortise", name).arg("--plugin").arg(&plugin).words(rest);
        assert_holds(&job.run().success().stdout, answer);
    }
}

#[test]
fn btl() {
    assert_holds(&try_out("btl").1, "within a node btl/mine");
}

#[test]
fn op() {
    assert_holds(&try_out("op").1, "Reduction kernels");
}

#[test]
fn addon() {
    assert_holds(&try_out("addon").1, "rank 3: 1 of allreduce ");
}

#[test]
fn pml() {
    assert_holds(&try_out("pml").1, "pml/mine");
}

#[test]
fn topo() {
    let (tree, plugin) = (Tree::installed(), Project::new("topo", "mine").build());
    assert_holds(&check(&plugin, "").run().success().stdout, "topo/mine passed");
    let job = tree.mpirun("-n 16 --virtual-nodes 4 --explain --plugin").arg(&plugin);
    let job = job.arg(tree.compile("reorder")).run();
    assert_holds(&job.success().stderr, "topo/mine");
    // The edges of a 4 by 4 grid that join two nodes, as it comes and reordered.
    let cuts: Vec<_> = job.stdout.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(cuts, ["24", "16", "ok"]);
}

#[test]
fn network() {
    let project = Project::new("network", "mine");
    assert_holds(&project.read("README.md"), "--mca network_mine_both_ways false --network mine");
    let plugin = project.build();
    assert_holds(&check(&plugin, "").run().success().stdout, "network/mine passed");
    let goes_back = |options: &str| {
        let words = "simulate -n 16 -N 1 --network mine:4x4,uplink=0.5 --json alltoall 4KiB";
        let job = Tree::installed().tool("mortise", words).words(options);
        let job = job.words("--mca coll_tuned_alltoall_algorithm linear");
        job.arg("--plugin").arg(&plugin).run().success().stdout.contains(" back\"")
    };
    assert!(goes_back("") && !goes_back("--mca network_mine_both_ways false"));
}

#[test]
fn osc() {
    assert_holds(&try_out("osc").1, "osc/mine");
}

#[test]
fn io_and_the_frameworks_below_it() {
    for framework in ["fcoll", "io", "fs", "fbtl", "sharedfp"] {
        assert_holds(&try_out(framework).1, &format!("{framework}/mine"));
    }
}

#[test]
fn the_guides_code_is_a_component_that_passes() {
    let project = Project::new("coll", "tiers");
    fs::write(project.folder.join("src/lib.rs"), code_of("writing-a-component.md", "rust"))
        .unwrap();
    assert_has_two_levels(&project.build());
}

#[test]
fn a_project_names_no_path_of_this_machine_unless_asked_to() {
    let (tree, project) = (Tree::installed(), Project::new("coll", "moved"));
    let places = [tree.prefix(), repository(), &project.folder];
    let grep = Job::new("grep").arg("-rlF").args(places.map(|it| format!("-e{}", it.display())));
    grep.arg(&project.folder).run().exits(1);
    assert_holds(&project.read("Cargo.toml"), r#"path = "mortise-sdk/framework/sdk""#);

    let bound = Project::made_by(&tree.bin("mortise"), "coll", "bound", &["--installed-sdk"]);
    assert!(!bound.folder.join("mortise-sdk").exists());
    let sdk = tree.prefix().join("share/mortise/sdk/framework/sdk");
    assert_holds(&bound.cargo("tree --depth 1"), &format!("({})", sdk.display()));
}

/// Cargo resolves each package against the others, as it would against a registry.
#[test]
fn the_authors_crates_can_be_packaged() {
    let manifest = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let versioned = manifest.lines().filter(|it| it.contains("path =") && it.contains("version ="));
    let crates: Vec<_> = versioned.map(|line| line.split(' ').next().unwrap()).collect();
    for needed in ["mortise-sdk", "mortise-algorithms", "mortise-mca", "mortise-simulator"] {
        assert!(crates.contains(&needed), "{needed} has no version in Cargo.toml");
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--no-verify", "--allow-dirty", "--package=mortise-conformance"]);
    cargo.args(crates.iter().map(|name| format!("--package={name}")));
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let output = cargo.env("CARGO_TARGET_DIR", target).current_dir(repository()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_installed_sdk_is_a_workspace_of_its_own() {
    let project = Project::new("coll", "unbuilt");
    let manifest = Tree::installed().prefix().join("share/mortise/sdk/Cargo.toml");
    let members = project.cargo(&format!(
        "metadata --format-version=1 --no-deps --manifest-path {}",
        manifest.display()
    ));
    for name in ["sdk", "abi", "plugin", "macros", "algorithms", "conformance"] {
        assert_holds(&members, &format!(r#""name":"mortise-{name}""#));
    }
    assert!(manifest.with_extension("lock").is_file());
}

#[test]
fn a_bad_framework_or_name_makes_nothing() {
    let new = |words: &str| {
        Tree::installed().tool("mortise", "new").words(words).file("taken/x", "").run()
    };
    new("col mine").exits(2).says("possible values: coll, btl");
    for name in ["My-Coll", "../up", "9lives", "base"] {
        new(&format!("coll {name}")).exits(2).says("cannot be a component's name");
    }
    let taken = new("coll taken");
    taken.failure().says("choose another name");
    assert_eq!(taken.folder().join("taken").read_dir().unwrap().count(), 1);
}
