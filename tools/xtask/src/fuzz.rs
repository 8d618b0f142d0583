//! `cargo xtask fuzz`: the targets under `tests/fuzz/`, on stable Rust and without cargo-fuzz.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workspace::{Workspace, cargo, execute, output};

/// What libFuzzer needs to see which branches an input takes.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares --cfg fuzzing";

/// Runs each target, or just `only`, for `seconds`.
pub fn run(workspace: &Workspace, seconds: u32, only: Option<&str>) -> Result<()> {
    let (folder, built) = (workspace.root.join("tests/fuzz"), workspace.target.join("fuzz"));
    let sources = fs::read_dir(folder.join("fuzz_targets"))?.flatten();
    let mut targets: Vec<_> =
        sources.filter_map(|file| Some(file.path().file_stem()?.to_str()?.to_owned())).collect();
    targets.retain(|target| only.is_none_or(|only| only == target));
    targets.sort();
    ensure!(!targets.is_empty(), "tests/fuzz/fuzz_targets has no such target");

    // Naming the platform keeps the flags away from build scripts and macros.
    let platform = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let mut build = cargo();
    build
        .args(["build", "--target", platform.trim(), "--manifest-path"])
        .arg(folder.join("Cargo.toml"));
    execute(build.env("RUSTFLAGS", COVERAGE).env("CARGO_TARGET_DIR", &built))?;

    let mut failed = 0;
    for target in &targets {
        let corpus = built.join("corpus").join(target);
        fs::create_dir_all(&corpus)?;
        let mut fuzzer = Command::new(built.join(platform.trim()).join("debug").join(target));
        fuzzer.current_dir(&built).arg(&corpus).arg(format!("-max_total_time={seconds}"));
        fuzzer.args(["-timeout=10", "-max_len=4096", &format!("-artifact_prefix={target}-")]);
        fuzzer.arg(format!("-dict={}", folder.join("dictionary").display()));
        let seeds = [folder.join("seeds").join(target)];
        let ended = fuzzer.args(seeds.iter().filter(|seeds| seeds.exists())).output();
        let ended = ended.with_context(|| format!("cannot run the target `{target}`"))?;
        let log = String::from_utf8_lossy(&ended.stderr);
        if ended.status.success() {
            println!(
                "{target:12}{}",
                log.lines().rfind(|line| line.contains("DONE")).unwrap_or("done")
            );
        } else {
            let findings = log.lines().filter(|line| !line.starts_with('#'));
            println!("{target:12}FAILED\n{}", findings.collect::<Vec<_>>().join("\n"));
            failed += 1;
        }
    }
    ensure!(failed == 0, "{failed} targets failed; their inputs are in {}", built.display());
    Ok(())
}
