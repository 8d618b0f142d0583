//! `mortise tune`.

mod arguments;
mod collectives;
mod formats;
mod gain;
mod jobs;
mod modelled;
mod parameters;
mod plan;
mod program;
mod protocol;
mod rank;
mod results;
mod rig;
mod search;
mod session;

use std::ffi::OsString;
use std::time::Duration;

use mortise_launcher::{Error, Interrupts, Options, Result};
use mortise_mca::Source;
use mortise_mpi::Operation;

use self::arguments::{Arguments, OPTIONS};
use self::collectives::{Collectives, Target};
pub use self::formats::{RULES, settings, using};
use self::jobs::Jobs;
pub use self::modelled::fastest;
use self::program::Program;
pub use self::protocol::Choice;
use self::protocol::{AS_RANK, Layout};
use self::results::Results;
use self::rig::Rig;
use self::session::Session;
use crate::job::{self, Stop};
use crate::{Answer, INTERRUPTED, Installation, files};

/// The share of the remaining time that parameters get in one turn, while collectives want some too.
const PARAMETERS_SHARE: f64 = 0.3;

/// Without a program, these come first.
const COMMON: [Operation; 4] =
    [Operation::ALLREDUCE, Operation::BCAST, Operation::ALLTOALL, Operation::ALLGATHER];

/// The names of the options that it adds to `mpirun`'s.
pub fn option_names() -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().map(|(name, _)| *name)
}

pub fn main(installation: &dyn Installation, words: Vec<OsString>) -> Result<Answer> {
    if let [first, request] = &words[..]
        && first == AS_RANK
    {
        let served = rank::serve(&installation.prefix()?, &request.to_string_lossy());
        let text = served.unwrap_or_else(|error| mortise_runtime::exit_with(&error));
        return Ok(Answer { text, status: 0 });
    }
    let Some(arguments) = Arguments::parse(words)? else {
        return Ok(Answer { text: include_str!("help.txt").into(), status: 0 });
    };
    let paths = [arguments.settings_file.clone(), arguments.rules_file()];
    paths
        .iter()
        .chain(&arguments.open_mpi_file)
        .try_for_each(|path| files::check_writable(path))?;
    let (options, inherited) = starting_point(installation, &arguments)?;

    // Until the files are written, Ctrl-C only ends the measuring.
    let mut jobs = Jobs::new(installation, &arguments, options, Interrupts::catch()?);
    tune(&mut jobs, &arguments, inherited)
}

fn tune(
    rig: &mut dyn Rig,
    arguments: &Arguments,
    inherited: Vec<(String, String)>,
) -> Result<Answer> {
    let (layout, program) = match survey(rig) {
        Ok(found) => found,
        Err(Stop::Failed(why)) => return Err(Error::new(why)),
        Err(Stop::Interrupted) => return Ok(Answer { text: String::new(), status: INTERRUPTED }),
    };
    let targets = targets(arguments, program.as_ref());
    let (parameters, collectives) = (Vec::new(), Collectives::new(&layout, &targets));
    let mut results =
        Results { layout, inherited, program, parameters, collectives, spent: Duration::ZERO };
    // The run of the program does not count against the budget.
    let mut session = Session::new(rig, arguments);
    let status = match measure(&mut session, &targets, &mut results) {
        Ok(()) => 0,
        Err(Stop::Interrupted) => INTERRUPTED,
        Err(Stop::Failed(why)) => {
            session.warn(&format!("the tuning ended early: {why}"));
            1
        }
    };
    results.spent = session.spent();
    drop(session);
    // Files from a tuning that ran to its end are worth more than a part of this one.
    let text = match status != 0 && (results.is_empty() || arguments.settings_file.exists()) {
        true => results.text(arguments) + "\nThe tuning did not end, so no file was written.\n",
        false => results.text(arguments) + &results.write(arguments)?,
    };
    Ok(Answer { text, status })
}

/// The options to start from, and what their tune files set.
fn starting_point(
    installation: &dyn Installation,
    arguments: &Arguments,
) -> Result<(Options, Vec<(String, String)>)> {
    let mut options = arguments.common.clone();
    job::refuse_misspelling(installation, &options)?;
    let mut given = installation.read(&mut options.clone())?.assignments();
    // A job has one rule file, so the new rules will stand in place of these, not on top of them.
    if let Some(old) = given.iter().rfind(|each| each.name == formats::RULES) {
        eprintln!("mortise: warning: the tuning starts afresh, without {old}");
        job::set(&mut options, formats::RULES, "");
    }
    // The baseline would be a race under way, and the benchmarks would add to the program's file.
    if options.mca.iter().any(|(name, _)| name == job::AUTOTUNE_FILE) {
        eprintln!("mortise: warning: the tuning starts afresh, without `--autotune`");
        options.mca.retain(|(name, _)| name != job::AUTOTUNE_FILE);
    }
    given.retain(|each| each.origin.source == Source::TuneFile);
    Ok((options, given.into_iter().map(|each| (each.name, each.text)).collect()))
}

/// What the job is like, and what the program does in it.
fn survey(rig: &mut dyn Rig) -> Result<(Layout, Option<Program>), Stop> {
    let layout = rig.layout()?;
    if layout.ranks < 2 {
        return Err(Error::usage("there is nothing to tune on one rank").help("give `-n`").into());
    }
    Ok((layout, rig.program()?))
}

/// What is to be tuned, the weightiest first.
fn targets(arguments: &Arguments, program: Option<&Program>) -> Vec<Target> {
    let mut operations = Vec::from_iter(arguments.operations());
    let Some(program) = program else {
        operations.sort_by_key(|operation| !COMMON.contains(operation));
        return operations.into_iter().map(|each| (each, arguments.sizes.clone())).collect();
    };
    let share = |operation: &Operation| program.share_of(|it| it == *operation);
    operations.sort_by(|a, b| share(b).total_cmp(&share(a)));
    operations.into_iter().filter_map(|each| Some((each, program.sizes(each)?))).collect()
}

/// Parameters and collectives take turns, until both are done or the budget is spent. Parameters come
/// first, since they bear on which algorithm is the fastest.
fn measure(
    session: &mut Session<'_>,
    targets: &[Target],
    Results { layout, parameters, collectives, .. }: &mut Results,
) -> Result<(), Stop> {
    *parameters = parameters::find(session, layout, targets)?;
    let end = session.end();
    while !end.has_passed() {
        let share = if collectives.is_done() { 1.0 } else { PARAMETERS_SHARE };
        parameters::tune(session, parameters, end.part(share))?;
        if !collectives.is_done() {
            collectives.tune(session, layout, end)?;
        } else if parameters.iter().all(parameters::Tunable::is_done) {
            break;
        }
    }
    Ok(())
}
