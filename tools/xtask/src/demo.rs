//! `cargo xtask demo`: build Mortise, and run the example on it with an algorithm of our choice.

use std::process::Command;

use anyhow::Result;

use crate::install;
use crate::workspace::{Profile, Workspace, execute};

const OPTIONS: &str = "-n 4 --explain --mca coll_tuned_allreduce_algorithm ring";

pub fn run(workspace: &Workspace) -> Result<()> {
    let prefix = workspace.own_prefix(Profile::Quick);
    install::run(workspace, &prefix, Profile::Quick)?;
    let (source, program) = (workspace.root.join("examples/heat.c"), workspace.target.join("heat"));
    println!("$ mpicc -O2 examples/heat.c -o heat -lm");
    execute(
        Command::new(prefix.join("bin/mpicc"))
            .arg("-O2")
            .arg(source)
            .arg("-o")
            .arg(&program)
            .arg("-lm"),
    )?;
    println!("$ mpirun {OPTIONS} ./heat");
    execute(Command::new(prefix.join("bin/mpirun")).args(OPTIONS.split(' ')).arg(program))
}
