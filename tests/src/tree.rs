//! The installed Mortise under test.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use crate::Job;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the repository")
}

pub struct Tree {
    prefix: PathBuf,
    /// Each C program is compiled once, however many tests want it.
    programs: Mutex<HashMap<String, Arc<OnceLock<PathBuf>>>>,
}

impl Tree {
    /// The tree that `MORTISE_TEST_PREFIX` names, or else one installed now under `target/`, in the
    /// profile that `MORTISE_TEST_PROFILE` names (`dev` by default).
    pub fn installed() -> &'static Self {
        static TREE: OnceLock<Option<Tree>> = OnceLock::new();
        let tree = TREE.get_or_init(|| {
            let prefix =
                std::env::var_os("MORTISE_TEST_PREFIX").map(PathBuf::from).or_else(install)?;
            Some(Self { prefix: fs::canonicalize(prefix).ok()?, programs: Mutex::default() })
        });
        tree.as_ref().expect("Mortise must be installed for this test")
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// The path of one of the tree's programs.
    pub fn bin(&self, name: &str) -> PathBuf {
        self.prefix.join("bin").join(name)
    }

    /// One of the tree's programs, with arguments given as words between spaces.
    pub fn tool(&self, name: &str, words: &str) -> Job {
        Job::new(self.bin(name)).words(words)
    }

    pub fn mpirun(&self, words: &str) -> Job {
        self.tool("mpirun", words)
    }

    /// Compiles `tests/c/NAME.c` with our `mpicc`, and gives the program.
    pub fn compile(&self, name: &str) -> PathBuf {
        let program = self.programs.lock().unwrap().entry(name.into()).or_default().clone();
        let source = repository().join(format!("tests/c/{name}.c"));
        let flags = ["-O1", "-g", "-Wall", "-pthread", "-lm"];
        program.get_or_init(|| self.compile_with("mpicc", &source, name, flags)).clone()
    }

    /// Builds a plugin of `tests/plugins/`, by the name of its `[[example]]`, and gives its file.
    pub fn plugin(&self, name: &str) -> PathBuf {
        let file = format!("lib{name}.so");
        let plugin = self.programs.lock().unwrap().entry(file.clone()).or_default().clone();
        let build = || {
            let mut cargo = Command::new(env!("CARGO"));
            cargo.current_dir(repository()).args([
                "build",
                "-q",
                "-p",
                "mortise-tests",
                "--example",
            ]);
            assert!(cargo.arg(name).status().unwrap().success(), "cannot build {name}");
            target().join("debug/examples").join(file)
        };
        plugin.get_or_init(build).clone()
    }

    /// Compiles any source file with one of the wrappers, to a program called `name`.
    pub fn compile_with(
        &self,
        wrapper: &str,
        source: &Path,
        name: &str,
        flags: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> PathBuf {
        let program = target().join("test-programs").join(name);
        fs::create_dir_all(program.parent().unwrap()).unwrap();
        // Another test process may be running the previous one.
        let draft = program.with_added_extension(std::process::id().to_string());
        self.tool(wrapper, "-o").arg(&draft).arg(source).args(flags).run().success();
        fs::rename(draft, &program).unwrap();
        program
    }
}

/// Cargo's target folder: we run as `target/debug/deps/NAME`.
pub fn target() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(3).unwrap().into()
}

/// The profile in which the tests install Mortise.
pub fn profile() -> String {
    std::env::var("MORTISE_TEST_PROFILE").unwrap_or("dev".into())
}

fn install() -> Option<PathBuf> {
    let profile = profile();
    let prefix = target().join("installed").join(&profile);
    let lock = File::create(target().join("install.lock")).unwrap();
    lock.lock().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["xtask", "install", "--profile", &profile, "--prefix"]);
    cargo.arg(&prefix).status().unwrap().success().then_some(prefix)
}
