//! A benchmark's C program, built for the tree that it measures.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::install;
use crate::workspace::{Profile, Workspace, execute};

pub struct Benchmark {
    pub mpirun: PathBuf,
    pub program: PathBuf,
}

impl Benchmark {
    /// Compiles `tests/c/NAME.c`. Without a `prefix`, it installs a tree under `target/` first.
    pub fn build(workspace: &Workspace, prefix: Option<PathBuf>, name: &str) -> Result<Self> {
        let bin = install::unless_given(workspace, prefix, Profile::Release)?.join("bin");
        let (source, program) =
            (workspace.root.join(format!("tests/c/{name}.c")), workspace.target.join(name));
        execute(Command::new(bin.join("mpicc")).arg("-O2").arg(source).arg("-o").arg(&program))?;
        Ok(Self { mpirun: bin.join("mpirun"), program })
    }
}
