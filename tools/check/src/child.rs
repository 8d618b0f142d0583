//! The process that loads the plugin.

use std::path::Path;

use mortise_abi::Context;
use mortise_plugin::{Error, Result};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};

use crate::case::Case;
use crate::explore::{Explorer, Goal};
use crate::harness::Harness;
use crate::protocol::{ChildMessage, ChildRequest, Subject, Task, Work};
use crate::suite::Suite;
use crate::{Setup, crash};

/// Carries out the request in `file`, and ends the process.
pub fn serve(file: &Path) -> ! {
    let _best_effort = set_parent_process_death_signal(Some(Signal::KILL));
    // Shrinking a crash would leave dozens of core files.
    let _best_effort = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    std::panic::set_hook(Box::new(|panic| fail(panic.payload_as_str().unwrap_or("a panic"))));
    crash::on_signals(&[libc::SIGSEGV], |explanation| {
        if let Some(text) = explanation {
            fail(text)
        }
    });
    let work = || {
        let json = std::fs::read(file).map_err(Error::other)?;
        let ChildRequest { setup, scratch, work } =
            serde_json::from_slice(&json).map_err(Error::other)?;
        match &work {
            Work::ListComponents => {
                let (subjects, warnings) = survey(&setup)?;
                subjects.into_iter().for_each(|subject| ChildMessage::Found(subject).send());
                warnings.iter().for_each(|it| ChildMessage::Warning(it.to_string()).send());
                Ok(())
            }
            Work::Cases { subject, cases } => {
                let harness = Harness::new(&setup, subject, &scratch, None);
                cases.iter().try_for_each(|case| run(&harness, case).map(drop))?;
                harness.finalize()
            }
            Work::Explore { subject, task, seed } => {
                let harness = Harness::new(&setup, subject, &scratch, None);
                explore(&harness, task, *seed).and_then(|()| harness.finalize())
            }
        }
    };
    if let Err(error) = work() {
        fail(&error.to_string());
    }
    ChildMessage::Finished.send();
    std::process::exit(0)
}

fn fail(text: &str) -> ! {
    ChildMessage::Failed(text.to_owned()).send();
    std::process::exit(1)
}

/// The plugin's components, and the warnings that loading it gives.
pub(crate) fn survey(setup: &Setup) -> Result<(Vec<Subject>, Vec<Error>)> {
    let (mca, file) = (setup.mca(&[])?, std::path::absolute(&setup.file).ok());
    mca.validate()?;
    let mut subjects = Vec::new();
    for framework in mca.load_all()? {
        for component in framework.components.into_iter().filter(|each| each.file == file) {
            component.about?;
            let (framework, name) = (framework.name.to_owned(), component.name);
            let contracts = (Suite::of(&framework)?.contracts)(&mca, &framework, &name);
            let stated = mca.parameter(&format!("{framework}_{name}_tolerance"));
            let stated = stated.map(|parameter| mca.setting(&parameter)).transpose()?;
            let stated = stated.and_then(|setting| Setup::parse_tolerance(&setting.value.text));
            let tolerance = setup.tolerance.or(stated).unwrap_or(0.0);
            let own = mca
                .parameters()
                .into_iter()
                .filter(|it| it.framework == framework && it.name().contains(&name));
            let parameters = own.map(|parameter| parameter.name().to_owned()).collect();
            subjects.push(Subject { framework, name, contracts, parameters, tolerance });
        }
    }
    Ok((subjects, mca.take_warnings()))
}

fn explore(harness: &Harness<'_>, task: &Task, seed: u64) -> Result<()> {
    let (suite, fixed) = (Suite::of(&harness.subject.framework)?, task.launch.fixed_dials());
    let stage = Context(seed).derive((task.goal == Goal::Pairs).into());
    let launch = fixed.iter().fold(stage, |context, (_, word)| context.derive_named(word));
    task.contracts.iter().try_for_each(|(contract, budget)| {
        let random = fastrand::Rng::with_seed(launch.derive_named(contract).0);
        let explorer = Explorer::new(suite, contract, &fixed, (task.goal, *budget), random);
        // A dial that the launch does not fix may still ask for another one.
        let is_here = |case: &Case| suite.launch(case) == task.launch;
        explorer.explore(&mut |case| if is_here(case) { run(harness, case) } else { Ok(false) })
    })
}

/// Says whether the component served it, alike on all ranks.
fn run(harness: &Harness<'_>, case: &Case) -> Result<bool> {
    let index = harness.begin_case();
    ChildMessage::Began(index, case.clone()).send();
    let verdict = (Suite::of(&harness.subject.framework)?.run)(harness, case)?;
    // No rank may begin the next case yet, or a failure here would be blamed on that.
    let is_served = harness.holds_on_any_rank(verdict.is_served())?;
    ChildMessage::Ended(index, verdict).send();
    Ok(is_served)
}
