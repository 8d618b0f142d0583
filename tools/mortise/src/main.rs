//! `mortise`: one program with subcommands, some of which also answer to a name of their own.

#![forbid(unsafe_code)]

mod arguments;
mod bench;
mod calibrate;
mod cc;
mod check;
mod compare;
mod completion;
mod exec;
mod explain;
mod info;
mod new;
mod record;
mod run;
mod settings;
mod simulate;
mod spawn;
mod status;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[cfg(feature = "builtin")]
use mortise_builtin as _;
use mortise_launcher::{Error, Result, table};

const VERSION: &str = env!("CARGO_PKG_VERSION");

struct Subcommand {
    name: &'static str,
    /// The program acts as this subcommand when it is called by one of these names.
    aliases: &'static [&'static str],
    /// Empty for one that users do not run.
    summary: &'static str,
    /// Takes the name that it was called by and its arguments, and gives the exit status.
    main: fn(&str, Vec<OsString>) -> Result<u8>,
}

const SUBCOMMANDS: &[Subcommand] = &[
    Subcommand {
        name: "run",
        aliases: &["mpirun", "mpiexec"],
        summary: "Start an MPI job",
        main: run::main,
    },
    Subcommand {
        name: "exec",
        aliases: &["mortise-exec"],
        summary: "Run another MPI's program on Mortise, under srun or Hydra",
        main: exec::main,
    },
    Subcommand {
        name: "cc",
        aliases: &["mpicc"],
        summary: "Compile and link a C program",
        main: |name, arguments| cc::main(&cc::C, name, arguments),
    },
    Subcommand {
        name: "c++",
        aliases: &["mpicxx", "mpic++", "mpiCC"],
        summary: "Compile and link a C++ program",
        main: |name, arguments| cc::main(&cc::CXX, name, arguments),
    },
    Subcommand {
        name: "fortran",
        aliases: &["mpifort", "mpif90", "mpif77"],
        summary: "Compile and link a Fortran program",
        main: |name, arguments| cc::main(&cc::FORTRAN, name, arguments),
    },
    Subcommand {
        name: "info",
        aliases: &["ompi_info"],
        summary: "List components and parameters",
        main: info::main,
    },
    Subcommand {
        name: "explain",
        aliases: &[],
        summary: "Show what a job would choose, and why",
        main: explain::main,
    },
    Subcommand {
        name: "bench",
        aliases: &[],
        summary: "Time MPI's operations, and verify their results",
        main: bench::main,
    },
    Subcommand {
        name: "profile",
        aliases: &[],
        summary: "Show where a job's time goes, and what to try next",
        main: compare::profile,
    },
    Subcommand {
        name: "compare",
        aliases: &[],
        summary: "Find out which settings are faster for a program",
        main: compare::compare,
    },
    Subcommand {
        name: "tune",
        aliases: &[],
        summary: "Measure this machine, and write the settings that suit it",
        main: compare::tune,
    },
    Subcommand {
        name: "simulate",
        aliases: &[],
        summary: "Run a collective or a recorded program on a modelled cluster",
        main: simulate::main,
    },
    Subcommand {
        name: "record",
        aliases: &[],
        summary: "Write a program's communication to a trace, for simulate",
        main: record::main,
    },
    Subcommand {
        name: "calibrate",
        aliases: &[],
        summary: "Measure a machine's figures, for simulate",
        main: calibrate::main,
    },
    Subcommand {
        name: "status",
        aliases: &[],
        summary: "Show who waits for whom in a running job",
        main: status::main,
    },
    Subcommand {
        name: "new",
        aliases: &[],
        summary: "Make a project for a new component",
        main: new::main,
    },
    Subcommand {
        name: "check",
        aliases: &[],
        summary: "Hold a plugin to its framework's contract",
        main: check::main,
    },
    Subcommand {
        name: "completion",
        aliases: &[],
        summary: "Print a script for shell completion",
        main: completion::main,
    },
    Subcommand { name: "daemon", aliases: &[], summary: "", main: run::daemon },
    Subcommand { name: mortise_link::spawn::COMMAND, aliases: &[], summary: "", main: spawn::main },
];

fn main() -> ExitCode {
    ExitCode::from(dispatch().unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "mortise: error: {error}");
        error.status()
    }))
}

fn dispatch() -> Result<u8> {
    let mut arguments = std::env::args_os();
    let called = PathBuf::from(arguments.next().unwrap_or_default());
    let called = called.file_name().unwrap_or_default().to_string_lossy();
    if let Some(subcommand) = SUBCOMMANDS.iter().find(|sub| sub.aliases.contains(&&*called)) {
        return (subcommand.main)(&called, arguments.collect());
    }
    match &*arguments.next().unwrap_or("help".into()).to_string_lossy() {
        "help" | "-h" | "--help" => print(&help()),
        "-V" | "--version" => print(&format!("mortise {VERSION}\n")),
        name => {
            match SUBCOMMANDS.iter().find(|sub| sub.name == name || sub.aliases.contains(&name)) {
                // Where links cannot be had, as in a wheel, a script passes its name on.
                Some(subcommand) if subcommand.name != name => {
                    (subcommand.main)(name, arguments.collect())
                }
                Some(subcommand) => {
                    (subcommand.main)(&format!("mortise {name}"), arguments.collect())
                }
                None => Err(unknown_subcommand(name)),
            }
        }
    }
}

fn help() -> String {
    let mut help =
        String::from("Mortise, an MPI library.\n\nUsage: mortise COMMAND [ARGUMENT...]\n\n");
    for Subcommand { name, aliases, summary, .. } in SUBCOMMANDS {
        let also = aliases.first().map(|alias| format!(" (also {alias})")).unwrap_or_default();
        if !summary.is_empty() {
            help += &format!("  {name:<12}{summary}{also}\n");
        }
    }
    help
}

fn commands_for_users() -> impl Iterator<Item = &'static str> {
    SUBCOMMANDS.iter().filter(|sub| !sub.summary.is_empty()).map(|sub| sub.name)
}

fn unknown_subcommand(name: &str) -> Error {
    let error = Error::usage(format!("unknown command `{name}`"));
    match mortise_mca::nearest(name, commands_for_users()) {
        Some(nearest) => error.help(format!("did you mean `{nearest}`?")),
        None => error.help("`mortise --help` lists the commands"),
    }
}

/// Prints a subcommand's whole answer. A reader that has seen enough, as `head` has, is no failure.
fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<u8> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::new("cannot write to stdout").because(cause))
        }
        _ => Ok(0),
    }
}

/// This program's file.
fn own_file() -> Result<PathBuf> {
    std::env::current_exe()
        .map_err(|cause| Error::new("cannot find where Mortise is installed").because(cause))
}

/// The top of the installed tree, which may have been moved since.
fn prefix() -> Result<PathBuf> {
    Ok(own_file()?.ancestors().nth(2).unwrap_or(Path::new("/")).into())
}
