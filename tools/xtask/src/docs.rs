//! `cargo xtask docs`.

use std::process::Command;

use anyhow::{Context, Result};

use crate::install;
use crate::workspace::{Profile, Workspace, output};

pub fn run(workspace: &Workspace) -> Result<()> {
    let prefix = workspace.own_prefix(Profile::Dev);
    install::run(workspace, &prefix, Profile::Dev)?;
    // Without an environment, the user's own plugins stay out of it.
    let mut info = Command::new(prefix.join("bin/mortise"));
    let page = output(info.args(["info", "--markdown"]).env_clear())?;
    let file = workspace.root.join("docs/parameters.md");
    std::fs::write(&file, page).with_context(|| format!("cannot write {}", file.display()))
}
