//! Real programs, prebuilt, on Mortise and on the library that each was built for.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::libraries::environment;
use crate::workspace::{Workspace, execute};

/// For each comparison, at most.
const SECONDS: &str = "40";

struct Program {
    name: &'static str,
    /// Installs it, and gives the folder whose `bin` has it.
    install: fn(&Path) -> Result<PathBuf>,
    /// Its library's launcher, in that `bin` too.
    launcher: &'static str,
    /// It runs among the files of `tools/xtask/programs`.
    command: &'static str,
    /// Finds the time of its solve in what it prints.
    seconds: &'static str,
}

const PROGRAMS: [Program; 5] = [
    Program {
        name: "lammps",
        install: for_mpich,
        launcher: "mpiexec",
        command: "lmp -in liquid.lmp -log none",
        seconds: r"Loop time of (\S+)",
    },
    Program {
        name: "petsc",
        install: for_mpich,
        launcher: "mpiexec",
        command: "python poisson.py",
        seconds: r"solved in (\S+)",
    },
    Program {
        name: "mpi4py",
        install: for_mpich,
        launcher: "mpiexec",
        command: "python tasks.py",
        seconds: r"solved in (\S+)",
    },
    Program {
        name: "nwchem",
        install: |home| environment(home, "nwchem", "nwchem=7.3.1=*mpi_ts*", ""),
        launcher: "mpiexec",
        command: "nwchem ammonia.nw",
        seconds: r"Task +times +cpu: +\S+ +wall: +(\S+)s",
    },
    Program {
        name: "hpcc",
        install: |_| {
            ensure!(Path::new("/usr/bin/hpcc").exists(), "HPCC is missing: `apt install hpcc`");
            Ok("/usr".into())
        },
        launcher: "mpiexec.openmpi",
        command: "sh hpcc.sh",
        seconds: r"solved in (\S+)",
    },
];

fn for_mpich(home: &Path) -> Result<PathBuf> {
    let conda = "python=3.12 pip mpich mpi4py petsc4py=3.25 petsc=*=real*";
    environment(home, "for-mpich", conda, "lammps==2025.7.22.4.0")
}

pub fn compare(workspace: &Workspace, prefix: &Path, home: &Path, names: &[String]) -> Result<()> {
    let known: Vec<_> = PROGRAMS.iter().map(|program| program.name).collect();
    for name in names {
        ensure!(known.contains(&name.as_str()), "`{name}` is none of {}", known.join(", "));
    }
    let folder = TempDir::new()?;
    for file in fs::read_dir(workspace.root.join("tools/xtask/programs"))?.flatten() {
        fs::copy(file.path(), folder.path().join(file.file_name()))?;
    }
    let mut table = String::from(
        "| Program | Its own library | Mortise | Ratio (95% interval) |\n|---|--:|--:|--:|\n",
    );
    for program in &PROGRAMS {
        if names.is_empty() || names.iter().any(|name| name == program.name) {
            table += &compare_one(program, prefix, &(program.install)(home)?, folder.path())?;
        }
    }
    print!("\n{table}");
    Ok(())
}

/// Gives its line of the table.
fn compare_one(program: &Program, prefix: &Path, tree: &Path, folder: &Path) -> Result<String> {
    let (bin, results) = (tree.join("bin"), folder.join("results.json"));
    let mut compare = Command::new(prefix.join("bin/mortise"));
    compare.args(["compare", "-n", "2", "--time", SECONDS, "--metric", program.seconds]);
    compare.arg("--launcher").arg(bin.join(program.launcher)).arg("--json").arg(&results);
    let (executable, arguments) = program.command.split_once(' ').context("no arguments")?;
    compare.arg("--").arg(bin.join(executable)).args(arguments.split(' ')).current_dir(folder);
    compare.envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
    compare.envs([("HYDRA_IFACE", "lo"), ("UCX_NET_DEVICES", "lo")]);
    // LAMMPS's wheel has no run path to its MPI.
    compare.env("LD_LIBRARY_PATH", tree.join("lib"));
    // A container's only user is often root.
    compare.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    execute(compare.env("NWCHEM_BASIS_LIBRARY", tree.join("share/nwchem/libraries/")))?;

    let results: Value = serde_json::from_slice(&fs::read(results)?)?;
    let (theirs, ours) = (&results["variants"][0], &results["variants"][1]);
    let figure = |value: &Value| value.as_f64().with_context(|| format!("{}", ours["summary"]));
    Ok(format!(
        "| {} | {:.3} s | {:.3} s | {:.2} ({:.2} to {:.2}) |\n",
        program.name,
        figure(&theirs["median"])?,
        figure(&ours["median"])?,
        figure(&ours["ratio"])?,
        figure(&ours["low"])?,
        ours["high"].as_f64().unwrap_or(f64::INFINITY),
    ))
}
