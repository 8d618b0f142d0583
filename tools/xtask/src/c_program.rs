//! A C program, built for the tree that it is to run on.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::install;
use crate::workspace::{Profile, Workspace, execute};

pub struct CProgram {
    pub mpirun: PathBuf,
    pub program: PathBuf,
}

impl CProgram {
    /// Compiles `tests/c/NAME.c`. Without a `prefix`, it installs a tree under `target/` first.
    pub fn build(workspace: &Workspace, prefix: Option<PathBuf>, name: &str) -> Result<Self> {
        let source = workspace.root.join(format!("tests/c/{name}.c"));
        Self::compile(workspace, &Self::tree(workspace, prefix)?, &source)
    }

    /// `prefix`, or else a tree that is installed now under `target/`.
    pub fn tree(workspace: &Workspace, prefix: Option<PathBuf>) -> Result<PathBuf> {
        Ok(std::path::absolute(install::unless_given(workspace, prefix, Profile::Release)?)?)
    }

    pub fn compile(workspace: &Workspace, prefix: &Path, source: &Path) -> Result<Self> {
        let bin = prefix.join("bin");
        let program = workspace.target.join(source.file_stem().unwrap_or_default());
        let mut mpicc = Command::new(bin.join("mpicc"));
        execute(
            mpicc.args(["-O2", "-g", "-pthread"]).arg(source).args(["-lm", "-o"]).arg(&program),
        )?;
        Ok(Self { mpirun: bin.join("mpirun"), program })
    }
}
