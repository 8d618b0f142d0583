//! What the author of a component meets: `mortise new`, the guide and `mortise check`.

mod flaws;
mod loading;
mod projects;
mod shipped;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use mortise_tests::{Finished, Job, Tree};

/// `mortise check`, with few cases since nothing here is optimised.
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
        Self::made_by(&Tree::installed().bin("mortise"), framework, name)
    }

    fn made_by(mortise: &Path, framework: &str, name: &str) -> Self {
        let made = Job::new(mortise).args(["new", framework, name]).run();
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
            .env("CARGO_TARGET_DIR", self.target());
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
