//! `mortise record`: runs a job with addon/record, and checks the trace that it leaves.

use std::ffi::OsString;
use std::path::Path;

use mortise_compare::units::Unit;
use mortise_launcher::{Error, Options, Result};
use mortise_simulator::Trace;

use crate::settings::failure;
use crate::table::{columns, counted};

const HELP: &str = "\
Runs a program, and writes its messages, its collectives and the processor time
between them to a trace.

Usage: mortise record [OPTION...] -o DIR -- PROGRAM [ARGUMENT...]

  -o DIR    The folder for the trace, with a file for each rank

All of mpirun's options work too. Ranks may outnumber the cores.

Example:
  mortise record -n 256 -o trace -- ./app
  mortise simulate --replay trace --network torus:4x4
";

pub fn main(name: &str, arguments: Vec<OsString>) -> Result<u8> {
    let mut folder = None;
    let mut options = Options::parse_with(arguments, |option, words| {
        if option == "o" {
            folder = Some(words.path()?);
        }
        Ok(option == "o")
    })?;
    if options.help {
        return crate::print(HELP);
    }
    let folder =
        folder.ok_or_else(|| Error::usage("where shall the trace go?").help("give `-o DIR`"))?;
    prepare(&folder).map_err(|cause| {
        let error = Error::new(format!("cannot record to {}", folder.display())).because(cause);
        error.help("name a new folder, or remove the old trace")
    })?;
    let absolute = std::path::absolute(&folder).unwrap_or_else(|_| folder.clone());
    options.mca.push(("addon_record_folder".into(), absolute.to_string_lossy().into()));
    options.oversubscribe = true;
    let status = crate::run::launch(name, options)?;
    if status == 0 {
        if !mortise_trace::file(&folder, 0).exists() {
            return Err(Error::new(format!("rank 0 has left no trace in {}", folder.display()))
                .because(
                    "it did not start MPI, addon/record was left out, or it ran on another host",
                )
                .help("if ranks ran elsewhere, copy the files from all hosts into this folder"));
        }
        let trace = open(&folder)?;
        eprintln!(
            "mortise: recorded {} on {}, and {} of computation, in {}",
            counted(trace.calls(), "call"),
            counted(trace.ranks() as u64, "rank"),
            Unit::Seconds.show(trace.computed().as_secs_f64()),
            folder.display()
        );
        warn_of_omissions(&trace);
    }
    Ok(status)
}

fn prepare(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for entry in folder.read_dir()? {
        if entry?.path().extension().is_some_and(|extension| extension == "trace") {
            return Err(std::io::Error::other("it holds a trace already"));
        }
    }
    Ok(())
}

pub fn open(folder: &Path) -> Result<Trace> {
    Trace::open(folder).map_err(failure)
}

pub fn warn_of_omissions(trace: &Trace) {
    let row = |(what, count): (&String, &u64)| [count.to_string(), what.escape_debug().to_string()];
    if !trace.omitted().is_empty() {
        let rows = columns(trace.omitted().iter().map(row));
        eprint!("mortise: warning: these are not replayed, and count as computation:\n{rows}");
    }
}
