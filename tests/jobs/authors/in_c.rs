//! Components in C and C++: from `mortise new` to a job, with nothing but a tree and a compiler.

use mortise_tests::{repository, require};

use super::*;

fn has_tools() -> bool {
    require("make") && require("c++")
}

impl Project {
    fn in_language(language: &str, framework: &str, name: &str) -> Self {
        Self::made_by(&Tree::installed().bin("mortise"), framework, name, &["--lang", language])
    }

    /// One whose source is a file of `tests/plugins/c`.
    fn of_file(framework: &str, file: &str) -> Self {
        let (name, extension) = file.split_once('.').unwrap();
        let project = Self::in_language(extension, framework, name);
        let source = repository().join("tests/plugins/c").join(file);
        fs::copy(source, project.folder.join(file)).unwrap();
        project
    }

    /// Its `PATH` has the tree and the system's compilers, but no Rust.
    fn run_make(&self, words: &str) -> Finished {
        let path = format!("{}:/usr/bin:/bin", Tree::installed().prefix().join("bin").display());
        Job::new("make").arg("-C").arg(&self.folder).words(words).env("PATH", path).run()
    }

    /// Builds it, without a warning.
    #[track_caller]
    fn make(&self) -> PathBuf {
        self.run_make("").success().quiet();
        self.folder.join(&self.plugin)
    }
}

/// Tries a template out as C, and runs it as C++ too. Gives what a job says of it.
fn try_out(framework: &str) -> (Project, String) {
    let as_cxx = Project::in_language("c++", framework, "mine");
    assert_is_chosen(&as_cxx.make(), framework);
    let project = Project::in_language("c", framework, "mine");
    let explanation = project.try_out(&project.make(), framework);
    (project, explanation)
}

fn allreduce_with(plugin: &Path, options: &str) -> Finished {
    let job = Tree::installed().mpirun("-n 2 --plugin").arg(plugin).words(options);
    job.arg(Tree::installed().compile("pending_allreduces")).arg("1").run()
}

#[test]
fn coll() {
    if !has_tools() {
        return;
    }
    let (project, explanation) = try_out("coll");
    assert_holds(&explanation, "allreduce mine:tree 1 call");
    assert!(project.read("mine.c").lines().count() < 60);
    let (tree, plugin) = (Tree::installed(), project.make());
    for (command, answer) in [
        ("info --param coll mine", "coll_mine_fanout"),
        ("explain -n 4 allreduce 8", "mine:tree"),
        ("simulate -n 2048 allreduce 8", "mine:tree"),
        ("bench -n 2 --explain --sizes 8 --iterations 2 allreduce", "allreduce"),
    ] {
        let (name, rest) = command.split_once(' ').unwrap();
        let job = tree.tool("mortise", name).arg("--plugin").arg(&plugin).words(rest);
        assert_holds(&job.run().success().stdout, answer);
    }

    // With a guard page each, their stacks would be more mappings than a process may have.
    let job = tree.mpirun("-n 2 --explain --plugin").arg(&plugin);
    let job = job.arg(tree.compile("pending_allreduces")).arg("34000").run();
    assert_eq!(job.success().stdout, "ok\n");
    assert_holds(&job.stderr.replace(',', ""), "mine:tree 34000 calls");

    let symbols = Job::new("nm").words("-D --defined-only -j").arg(&plugin).run();
    assert_eq!(symbols.success().stdout, "mortise_plugin\n");
    let refusal = project.run_make("clean libmca_coll_mine.so API=0");
    assert_holds(&refusal.failure().stderr, "another version of Mortise's C interface");
}

#[test]
fn btl() {
    if has_tools() {
        assert_holds(&try_out("btl").1, "within a node btl/mine");
    }
}

#[test]
fn op() {
    if has_tools() {
        assert_holds(&try_out("op").1, "Reduction kernels");
    }
}

#[test]
fn addon() {
    if has_tools() {
        let (project, _) = try_out("addon");
        let job = allreduce_with(&project.make(), "");
        job.success().says("rank 0: 1 messages, 1 collectives").says("rank 1: 0 messages, 1 coll");
    }
}

#[test]
fn the_guides_code_is_a_component_that_passes() {
    if has_tools() {
        let project = Project::in_language("c", "coll", "tiers");
        fs::write(project.folder.join("tiers.c"), code_of("components-in-c.md", "c")).unwrap();
        assert_has_two_levels(&project.make());
    }
}

#[test]
fn the_rest_of_the_coll_interface_passes() {
    if has_tools() {
        let report = check(&Project::of_file("coll", "varied.c").make(), "").run();
        assert_holds(&report.success().stdout, "coll/direct passed");
        assert_holds(&report.stdout, "coll/nesting passed");
    }
}

#[test]
fn a_btl_with_bulk_data_and_remote_access_passes() {
    if has_tools() {
        let report = check(&Project::of_file("btl", "loopback.c").make(), "").run();
        assert_holds(&report.success().stdout, "btl/loopback passed");
    }
}

#[test]
fn parameters_and_logs_arrive_and_mistakes_are_named() {
    if !has_tools() {
        return;
    }
    let project = Project::of_file("coll", "unruly.cpp");
    let plugin = project.make();
    let job =
        allreduce_with(&plugin, "--mca coll_unruly_greeting hello --mca coll_base_verbose 10");
    job.success().says("coll/unruly: hello, -3, 5000000000");
    assert!(!job.stderr.contains("in detail"));
    allreduce_with(&plugin, "--mca coll_unruly_small 40000").failure().says("not a valid value");

    for (flaw, symptoms) in [
        ("throws", ["coll/unruly threw an exception in `wild`", "rank 0 is upset"]),
        ("throws_in_open", ["coll/unruly threw an exception in `open`", "no std::exception"]),
        ("rank", ["called `mortise_send` wrongly in its algorithm `wild`", "no rank 2 of 2"]),
        ("slice", ["`mortise_slice`", "4 bytes from 1 on, of 4"]),
        ("block", ["`mortise_block_from`", "block 1 of 1"]),
        ("lengths", ["`mortise_reduce`", "[4, 1, 4] bytes"]),
        ("step", ["`mortise_wait`", "no step 99"]),
        ("fails", ["MPI_ERR_ARG", "7 is odd"]),
        ("recurses", ["SIGSEGV", "recurse"]),
    ] {
        let job = allreduce_with(&plugin, &format!("--mca coll_unruly_flaw {flaw}"));
        symptoms.iter().for_each(|symptom| assert_holds(&job.failure().stderr, symptom));
    }
}

#[test]
fn a_wrong_declaration_is_refused_with_its_fault() {
    if !has_tools() {
        return;
    }
    for (framework, old, new, fault) in [
        ("coll", ".size = sizeof(struct tree)", ".size = 0", "`fanout` lies outside `base.size`"),
        ("coll", ".range =", ".kind = MORTISE_KIND_TEXT, .range =", "does not fit its `kind`"),
        ("coll", ".name = \"tree\", ", "", "it needs `algorithms[].name`"),
        ("btl", "MORTISE_BTL_NODE", "MORTISE_BTL_NODE | MORTISE_BTL_BULK", "needs `receive_bulk`"),
    ] {
        let project = Project::in_language("c", framework, "wrong");
        project.replace("wrong.c", old, new);
        assert_holds(&allreduce_with(&project.make(), "").stderr, fault);
    }
}

#[test]
fn a_framework_without_a_c_interface_makes_nothing() {
    let refusal = Tree::installed().tool("mortise", "new osc mine --lang c").run();
    refusal.exits(2).says("these have one: coll, btl, op, addon");
    assert!(!refusal.folder().join("mine").exists());
}
