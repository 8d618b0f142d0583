//! Runs Mortise's conformance kit from `cargo test`.
//!
//! ```no_run
//! mortise_conformance::check(&[]);
//! mortise_conformance::check(&["--mca", "coll_mine_fanout", "5", "--cases", "100"]);
//! ```

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

/// Builds the package under test, and runs `mortise check` on its plugin with these options.
///
/// The program is the one that `MORTISE` names, or else that of the installation which this crate
/// belongs to, or else the one on `PATH`.
///
/// # Panics
/// With the kit's report, unless the plugin passes.
#[track_caller]
pub fn check(options: &[&str]) {
    let output = run(Command::new(program()).arg("check").arg(build()).args(options));
    print!("{}", String::from_utf8_lossy(&output.stdout));
}

fn program() -> PathBuf {
    // An installation has this crate in `share/mortise/sdk/helpers/`.
    let prefix = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(5);
    let installed = prefix.map(|prefix| prefix.join("bin/mortise")).filter(|file| file.is_file());
    env::var_os("MORTISE").map(PathBuf::from).or(installed).unwrap_or("mortise".into())
}

/// `cargo test` does not build a `cdylib`.
#[track_caller]
fn build() -> PathBuf {
    let variable = |name| env::var_os(name).expect("run this test with `cargo test`");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--lib", "--message-format=json-render-diagnostics"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let messages = run(cargo.current_dir(variable("CARGO_MANIFEST_DIR"))).stdout;
    let messages = String::from_utf8_lossy(&messages);
    let built = messages.lines().rfind(|line| line.contains(r#""cdylib""#)).unwrap_or_default();
    let plugin = built.split('"').find(|word| word.ends_with(".so"));
    plugin.expect(r#"the package needs `crate-type = ["cdylib"]` under `[lib]`"#).into()
}

#[track_caller]
fn run(command: &mut Command) -> Output {
    let output = match command.output() {
        Ok(output) => output,
        Err(cause) => panic!("cannot run {:?}: {cause}", command.get_program()),
    };
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command:?} failed\n{stdout}{stderr}");
    output
}
