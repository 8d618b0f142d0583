//! What cargo knows about this repository.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Profile {
    Dev,
    Quick,
    Release,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Quick => "quick",
            Self::Release => "release",
        }
    }
}

#[derive(Deserialize)]
pub struct Workspace {
    #[serde(rename = "workspace_root")]
    pub root: PathBuf,
    #[serde(rename = "target_directory")]
    pub target: PathBuf,
    pub packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub manifest_path: PathBuf,
    pub targets: Vec<Target>,
}

#[derive(Deserialize)]
pub struct Target {
    pub name: String,
    pub kind: Vec<String>,
    pub crate_types: Vec<String>,
}

impl Target {
    pub fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }

    pub fn is_shared_library(&self) -> bool {
        self.crate_types.iter().any(|own| own == "cdylib")
    }
}

impl Workspace {
    pub fn read() -> Result<Self> {
        let json = output(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
        serde_json::from_str(&json).context("cannot understand `cargo metadata`")
    }

    /// Where tasks that run jobs install Mortise.
    pub fn own_prefix(&self, profile: Profile) -> PathBuf {
        self.target.join("installed").join(profile.name())
    }
}

/// The cargo that runs us, in this repository.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    let own = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    cargo.current_dir(Path::new(&own).join("../.."));
    cargo
}

/// A folder for what is fetched once and stays outside the repository.
pub fn cache(name: &str) -> Result<PathBuf> {
    let home = || Some(std::env::home_dir()?.join(".cache"));
    let root = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    let folder = root.context("HOME is not set")?.join("mortise").join(name);
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

/// Runs a command that must succeed.
pub fn execute(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs a command that must succeed, and gives its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let name =
        format!("{:?} {:?}", command.get_program(), command.get_args().next().unwrap_or_default());
    let name = name.replace('"', "");
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run `{name}`"))?;
    ensure!(output.status.success(), "`{name}` failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
