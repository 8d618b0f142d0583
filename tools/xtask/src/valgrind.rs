//! `cargo xtask valgrind`: C programs, with every rank under memcheck.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::c_program::CProgram;
use crate::workspace::Workspace;

/// Without fair scheduling, a thread that polls keeps the others from running.
const MEMCHECK: &str = "valgrind -q --error-exitcode=99 --fair-sched=yes";

/// Without `sources`, it runs the tests of the C library.
pub fn run(
    workspace: &Workspace,
    prefix: Option<PathBuf>,
    mut sources: Vec<PathBuf>,
) -> Result<()> {
    if sources.is_empty() {
        let all = fs::read_dir(workspace.root.join("tests/c"))?.flatten().map(|entry| entry.path());
        let is_api = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("api_"))
        };
        sources.extend(all.filter(is_api));
        sources.sort();
    }
    let (prefix, mut failed) = (CProgram::tree(workspace, prefix)?, 0);
    for source in &sources {
        let CProgram { mpirun, program } = CProgram::compile(workspace, &prefix, source)?;
        let ranks = ranks(source)?;
        let mut job = Command::new(mpirun);
        job.args(["--timeout", "900", "-n", &ranks]).args(MEMCHECK.split(' ')).arg(&program);
        let ended = job.current_dir(&workspace.target).output().context("cannot run mpirun")?;
        let verdict =
            if ended.status.success() { "clean".into() } else { ended.status.to_string() };
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        println!("{name:26}{ranks:>2} ranks  {verdict}");
        eprint!("{}", String::from_utf8_lossy(&ended.stderr));
        failed += usize::from(!ended.status.success());
    }
    ensure!(failed == 0, "{failed} of {} programs failed", sources.len());
    Ok(())
}

/// The least of those in a line such as `// ranks: 2 5`, or else three.
fn ranks(source: &Path) -> Result<String> {
    let text = fs::read_to_string(source)?;
    let listed = text.lines().find_map(|line| line.strip_prefix("// ranks:")).unwrap_or_default();
    let least = listed.split_whitespace().filter_map(|word| word.parse::<u32>().ok()).min();
    Ok(least.unwrap_or(3).to_string())
}
