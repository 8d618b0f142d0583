//! `cargo xtask mpi4py`: mpi4py's own test suite, which stays in a cache outside the repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workspace::{cache, execute};

const VERSION: &str = "4.1.2";

/// For each module.
const SECONDS: &str = "900";

/// `options` are further words for `mpirun`; `modules` pick among the suite's.
pub fn run(prefix: &Path, ranks: usize, options: &[String], modules: &[String]) -> Result<()> {
    let prefix =
        prefix.canonicalize().with_context(|| format!("cannot find {}", prefix.display()))?;
    let cache = Cache(cache(&format!("mpi4py-{VERSION}"))?);
    cache.download()?;
    cache.build(&prefix)?;
    let scratch = cache.0.join("scratch");
    fs::create_dir_all(&scratch)?;
    let modules = if modules.is_empty() { cache.modules()? } else { modules.to_vec() };
    let fails = |module: &&String| {
        let mut job = Command::new(prefix.join("bin/mpirun"));
        job.args(["--timeout", SECONDS, "--report-state-on-timeout", "-n", &ranks.to_string()]);
        job.args(options).arg(cache.python()).arg(cache.source().join("test/main.py"));
        // A rank that goes on after a failure would only leave the others waiting.
        job.args(["--no-builddir", "--failfast", "--quiet", module]);
        eprintln!("{module}");
        execute(job.current_dir(&scratch)).is_err()
    };
    let failed: Vec<_> = modules.iter().filter(fails).collect();
    ensure!(failed.is_empty(), "of mpi4py's {} modules, these failed: {failed:?}", modules.len());
    Ok(())
}

struct Cache(PathBuf);

impl Cache {
    fn python(&self) -> PathBuf {
        self.0.join("venv/bin/python")
    }

    fn source(&self) -> PathBuf {
        self.0.join(format!("mpi4py-{VERSION}"))
    }

    fn modules(&self) -> Result<Vec<String>> {
        let mut modules = Vec::new();
        for entry in fs::read_dir(self.source().join("test"))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let module = name.strip_suffix(".py").filter(|stem| stem.starts_with("test_"));
            modules.extend(module.map(String::from));
        }
        ensure!(!modules.is_empty(), "mpi4py's source holds no test");
        modules.sort();
        Ok(modules)
    }

    fn pip(&self, command: &str) -> Command {
        let mut pip = Command::new(self.python());
        pip.args(["-m", "pip", "--disable-pip-version-check", "--quiet", command]);
        pip.current_dir(&self.0);
        pip
    }

    /// Runs `step` unless it has ended well before, with the same `inputs`.
    fn once(&self, name: &str, inputs: &[u8], step: impl FnOnce() -> Result<()>) -> Result<()> {
        let stamp = self.0.join(name);
        if fs::read(&stamp).is_ok_and(|before| before == inputs) {
            return Ok(());
        }
        let _there_may_be_none = fs::remove_file(&stamp);
        step()?;
        Ok(fs::write(stamp, inputs)?)
    }

    fn download(&self) -> Result<()> {
        self.once("downloaded", &[], || {
            eprintln!("Downloading mpi4py {VERSION} into {}", self.0.display());
            execute(
                Command::new("python3").args(["-m", "venv", "--clear"]).arg(self.0.join("venv")),
            )?;
            execute(self.pip("install").args(["numpy", "cffi", "cython", "setuptools", "wheel"]))?;
            let only_source = ["--no-deps", "--no-binary=mpi4py", "--no-build-isolation"];
            execute(self.pip("download").args(only_source).arg(format!("mpi4py=={VERSION}")))?;
            let archive = format!("mpi4py-{VERSION}.tar.gz");
            execute(Command::new("tar").args(["xf", &archive]).current_dir(&self.0))
        })
    }

    /// The build holds the tree's path and depends on its header, but not on the library's code.
    fn build(&self, prefix: &Path) -> Result<()> {
        let (mpicc, header) = (prefix.join("bin/mpicc"), prefix.join("include/mpi.h"));
        ensure!(mpicc.exists(), "{} is not an installed Mortise", prefix.display());
        let inputs = [prefix.as_os_str().as_encoded_bytes(), &fs::read(header)?].concat();
        self.once("built", &inputs, || {
            eprintln!("Building mpi4py with {}", mpicc.display());
            let _there_may_be_none = fs::remove_dir_all(self.source().join("build"));
            let mut pip = self.pip("install");
            pip.args(["--no-build-isolation", "--no-cache-dir", "--force-reinstall"]);
            pip.env("MPI4PY_BUILD_MPICC", &mpicc).env("CFLAGS", "-O0 -g0");
            execute(pip.arg(self.source()))
        })
    }
}
