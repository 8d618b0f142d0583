//! `cargo xtask cycles`: whether making and freeing objects leaves anything behind.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::c_program::CProgram;
use crate::workspace::{Workspace, output};

const KINDS: [(&str, usize); 5] = [
    ("communicators", 1_000_000),
    ("datatypes", 1_000_000),
    ("requests", 1_000_000),
    ("windows", 10_000),
    ("files", 10_000),
];

const TRANSPORTS: [&str; 2] = ["sm", "tcp"];

/// What rings and the allocator may still touch for the first time. It is less than a byte for each
/// of a million cycles.
const SLACK_KIB: u64 = 256;

/// Runs one in `fraction` of the cycles.
pub fn run(workspace: &Workspace, prefix: Option<PathBuf>, fraction: usize) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "cycles")?;
    println!("The larger of two ranks, after a tenth of the cycles and after all:\n");
    println!(
        "| Objects | Cycles | btl | KiB | Descriptors | Mappings |\n|---|---|---|---|---|---|"
    );
    let mut flat = true;
    for ((kind, count), btl) in KINDS.iter().flat_map(|kind| TRANSPORTS.map(|btl| (kind, btl))) {
        let count = (count / fraction).max(20);
        let options =
            format!("--timeout 900 -n 2 --mca btl {btl},self --mca btl_tcp_if_include lo");
        let mut job = Command::new(&mpirun);
        job.args(options.split(' ')).arg(&program).args([kind, &*count.to_string()]);
        let printed = output(job.current_dir(&workspace.target))?;
        let numbers =
            printed.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
        let [kib, fds, maps, last_kib, last_fds, last_maps] =
            numbers.try_into().ok().context("the program printed something else")?;
        println!(
            "| {kind} | {count} | {btl} | {kib}, {last_kib} | {fds}, {last_fds} | {maps}, {last_maps} |"
        );
        flat &= last_kib <= kib + SLACK_KIB && last_fds <= fds && last_maps <= maps + 2;
    }
    ensure!(flat, "something grows with the number of cycles");
    Ok(())
}
