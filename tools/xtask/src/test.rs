//! `cargo xtask test`.

use anyhow::Result;

use crate::install;
use crate::workspace::{Profile, Workspace, cargo, execute};

pub fn run(workspace: &Workspace, profile: Profile, filter: Option<&str>) -> Result<()> {
    let prefix = workspace.own_prefix(profile);
    install::run(workspace, &prefix, profile)?;
    let mut tests = cargo();
    // Given a filter of its own, cargo would also build tests of the shims, which cannot link alone.
    tests.args(["test", "--workspace", "--no-fail-fast", "--"]).args(filter);
    tests.env("MORTISE_TEST_PROFILE", profile.name());
    let tested = execute(tests.env("MORTISE_TEST_PREFIX", &prefix));
    tested.and(model_check(workspace, filter))
}

/// Other flags would rebuild everything in the usual target folder, so loom has its own.
fn model_check(workspace: &Workspace, filter: Option<&str>) -> Result<()> {
    let mut tests = cargo();
    tests.args(["test", "--profile", "quick", "--package", "mortise-ring", "--tests"]).args(filter);
    tests.env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", workspace.target.join("loom"));
    execute(&mut tests)
}
