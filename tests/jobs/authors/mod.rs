//! What the author of a component meets: `mortise new`, the guide and `mortise check`.

mod flaws;
mod in_c;
mod loading;
mod projects;
mod seeded;
mod shipped;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use mortise_tests::{Finished, Job, Tree};

/// `mortise check`, with few cases since time is short.
fn check(plugin: &Path, options: &str) -> Job {
    let cases = if options.contains("--case") { "" } else { "--cases 3" };
    let job = Tree::installed().tool("mortise", "check --timeout 120").arg(plugin);
    job.words(cases).words(options).time_limit(Duration::from_secs(900))
}

/// What `mortise new` made, in a folder outside the repository.
struct Project {
    folder: PathBuf,
    plugin: String,
    /// `None` for the compiler that built the tests.
    rustc: Option<PathBuf>,
    _made: Finished,
}

impl Project {
    /// Projects share a target folder, so no two tests may use one framework and name.
    fn new(framework: &str, name: &str) -> Self {
        let mortise = Tree::installed().bin("mortise");
        let project = Self::made_by(&mortise, framework, name, &[]);
        // With equal times, cargo takes all copies of the SDK for one, and builds it once.
        let job = Job::new("find").arg(project.folder.join("mortise-sdk")).words("-exec touch -r");
        job.arg(mortise).words("{} +").run().success();
        project
    }

    fn made_by(mortise: &Path, framework: &str, name: &str, options: &[&str]) -> Self {
        let made = Job::new(mortise).args(["new", framework, name]).args(options).run();
        let plugin = format!("libmca_{framework}_{name}.so");
        Self {
            folder: made.success().quiet().folder().join(name),
            plugin,
            rustc: None,
            _made: made,
        }
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap()
    }

    #[track_caller]
    fn replace(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert_eq!(text.matches(old).count(), 1, "{file} must hold `{old}` once");
        fs::write(self.folder.join(file), text.replace(old, new)).unwrap();
    }

    fn target(&self) -> PathBuf {
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(if self.rustc.is_some() {
            "other-rustc"
        } else {
            "authors"
        })
    }

    /// Runs cargo there, which must succeed without a warning, and gives its output.
    #[track_caller]
    fn cargo(&self, words: &str) -> String {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.envs(self.rustc.iter().map(|rustc| ("RUSTC", rustc)));
        cargo
            .args(words.split(' '))
            .current_dir(&self.folder)
            .env("CARGO_TARGET_DIR", self.target())
            .env("MORTISE", Tree::installed().bin("mortise"));
        // Optimising would only cost time.
        cargo.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_PROFILE_RELEASE_LTO", "off");
        let output = cargo.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        let has_warning = self.rustc.is_none() && stderr.contains("warning");
        assert!(output.status.success() && !has_warning, "{cargo:?}\n{stdout}{stderr}");
        stdout
    }

    #[track_caller]
    fn build(&self) -> PathBuf {
        self.cargo("build --release");
        self.target().join("release").join(&self.plugin)
    }

    /// Checks the plugin of a template, and gives what a job says of it.
    fn try_out(&self, plugin: &Path, framework: &str) -> String {
        // The README's own example sets the parameter.
        let readme = self.read("README.md");
        let setting: Vec<_> = readme.split_once("--mca ").unwrap().1.split(' ').take(2).collect();
        let report = check(plugin, &format!("--mca {}", setting.join(" "))).run();
        assert_holds(&report.success().quiet().stdout, &format!("{framework}/mine passed"));
        assert_is_chosen(plugin, framework)
    }
}

/// Gives what the job says of the component `mine`.
#[track_caller]
fn assert_is_chosen(plugin: &Path, framework: &str) -> String {
    let explanation = explained(plugin, &format!("--mca {framework}_base_verbose 10"));
    let is_chosen =
        |line: &str| line.contains(&format!("{framework}: mine (")) && line.ends_with("chosen");
    assert!(explanation.lines().any(is_chosen), "{explanation}");
    explanation
}

/// All blocks in one language of a page of the manual.
fn code_of(page: &str, language: &str) -> String {
    let text = fs::read_to_string(mortise_tests::repository().join("docs").join(page)).unwrap();
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// For the allreduce that the manual shows.
#[track_caller]
fn assert_has_two_levels(plugin: &Path) {
    check(plugin, "--cases 20").run().success();
    let explanation = explained(plugin, "--virtual-nodes 2");
    assert_holds(&explanation, "allreduce tiers:two_level 1 call");
    assert_holds(&explanation, "allreduce tuned:ring 1 call");
}

/// What `mpirun --explain` says of a correct job that uses every framework.
#[track_caller]
fn explained(plugin: &Path, options: &str) -> String {
    let job = Tree::installed().mpirun("-n 4 --explain --plugin").arg(plugin).words(options);
    let job = job.arg(Tree::installed().compile("one_of_each")).run();
    assert_eq!(job.success().stdout, "ok\n");
    job.stderr
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(part), "expected `{part}` in\n{text}");
}
