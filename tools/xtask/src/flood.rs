//! `cargo xtask flood`: a rank's memory with one and with ten million accumulates in one epoch.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::c_program::CProgram;
use crate::workspace::{Workspace, output};

const MOST_GROWTH: f64 = 1.1;

pub fn run(workspace: &Workspace, prefix: Option<PathBuf>) -> Result<()> {
    let CProgram { mpirun, program } = CProgram::build(workspace, prefix, "window_flood")?;
    println!(
        "osc     KiB at 1 million  KiB at 10 million  growth   (peak of the larger rank, over tcp)"
    );
    for osc in ["rdma", "pt2pt"] {
        let options = format!("--timeout 300 -n 2 --mca btl tcp,self --mca osc {osc}");
        let peak = |count: &str| -> Result<f64> {
            let printed =
                output(Command::new(&mpirun).args(options.split(' ')).arg(&program).arg(count))?;
            Ok(printed.trim().parse()?)
        };
        let (few, many) = (peak("1000000")?, peak("10000000")?);
        println!("{osc:6}  {few:16}  {many:17}  {:6.3}", many / few);
        ensure!(many / few <= MOST_GROWTH, "memory grows with the number of accumulates");
    }
    Ok(())
}
