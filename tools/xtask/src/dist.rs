//! `cargo xtask dist`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::install;
use crate::workspace::{Profile, Workspace, execute};

const LICENSES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// Packs a fresh tree, and prints the tarball's path.
pub fn run(workspace: &Workspace, profile: Profile, output: Option<PathBuf>) -> Result<()> {
    let name = format!("mortise-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let output = output.unwrap_or_else(|| workspace.target.join("dist"));
    fs::create_dir_all(&output).with_context(|| format!("cannot make {}", output.display()))?;
    let tarball = std::path::absolute(output.join(format!("{name}.tar.gz")))?;
    let stage = tempfile::tempdir_in(&workspace.target).context("cannot make a folder to pack")?;
    let tree = stage.path().join(&name);
    install::run(workspace, &tree, profile)?;
    for license in LICENSES {
        fs::copy(workspace.root.join(license), tree.join(license))?;
    }
    pack(stage.path(), &name, &tarball)?;
    println!("{}", tarball.display());
    Ok(())
}

fn pack(folder: &Path, name: &str, tarball: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"]);
    execute(tar.arg("--file").arg(tarball).arg("--directory").arg(folder).arg(name))
}
