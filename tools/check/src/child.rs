//! The process that loads the plugin.

use mortise_runtime::activity::Activity;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use mortise_mca::{Mca, Sources};
use mortise_plugin::{Error, Result};
use mortise_runtime::Runtime;
use mortise_runtime::coll::Collective;
use mortise_runtime::conventions::{DIALECT, NAME, declare_all};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::Setup;
use crate::case::Case;
use crate::protocol::{ChildMessage, ChildRequest, Subject, Verdict, Work};
use crate::suite::{Launch, Suite};

/// Carries out the request in `file`, and ends the process.
pub fn serve(file: &Path) -> ! {
    let _best_effort = set_parent_process_death_signal(Some(Signal::KILL));
    std::panic::set_hook(Box::new(|panic| fail(panic.payload_as_str().unwrap_or("a panic"))));
    let work = || {
        let json = std::fs::read(file).map_err(Error::other)?;
        let request: ChildRequest = serde_json::from_slice(&json).map_err(Error::other)?;
        match &request.work {
            Work::ListComponents => survey(&request.setup),
            Work::Cases { subject, cases, quota } => run(&request, subject, cases, *quota),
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

fn survey(setup: &Setup) -> Result<()> {
    let (mca, file) = (setup.mca(&[])?, std::path::absolute(&setup.file).ok());
    mca.validate()?;
    for framework in mca.load_all()? {
        for component in framework.components.into_iter().filter(|each| each.file == file) {
            component.about?;
            let (framework, name) = (framework.name.to_owned(), component.name);
            let contracts = (Suite::of(&framework)?.contracts)(&mca, &framework, &name);
            ChildMessage::Found(Subject { framework, name, contracts }).send();
        }
    }
    mca.take_warnings()
        .iter()
        .for_each(|warning| ChildMessage::Warning(warning.to_string()).send());
    Ok(())
}

fn run(request: &ChildRequest, subject: &Subject, cases: &[Case], quota: usize) -> Result<()> {
    let suite = Suite::of(&subject.framework)?;
    let harness = Harness { request, subject, index: Cell::new(0), runtime: OnceCell::new() };
    let mut served = HashMap::<&str, usize>::new();
    for (index, case) in cases.iter().enumerate() {
        let served = served.entry(&case.contract).or_default();
        if *served >= quota {
            continue;
        }
        harness.index.set(index);
        ChildMessage::Began(index).send();
        let verdict = (suite.run)(&harness, case)?;
        // No rank may begin the next case yet, or a failure here would be blamed on that.
        if let Some(runtime) =
            harness.runtime.get().filter(|_| (suite.launch)(case) != Launch::Alone)
        {
            runtime.world().collective(&Collective::barrier())?;
        }
        *served += usize::from(!matches!(verdict, Verdict::Declined(_)));
        ChildMessage::Ended(index, verdict).send();
    }
    harness.runtime.get().map_or(Ok(()), Runtime::finalize)
}

impl Setup {
    /// The user's settings beat `defaults`. Their files are not read, so that a run can be repeated.
    fn mca(&self, defaults: &[(&str, &str)]) -> Result<Mca> {
        let mut sources = Sources::of_process(NAME, Some(&self.prefix));
        sources.mca("mca_base_param_files", "none")?;
        sources.plugin(&self.file)?;
        // Every rank is on this machine, so no port need be open to others.
        if !self.settings.iter().any(|(name, _)| name.starts_with("btl_tcp_if_")) {
            sources.mca("btl_tcp_if_include", "lo")?;
        }
        defaults.iter().try_for_each(|(name, value)| sources.mca(name, value))?;
        self.settings.iter().try_for_each(|(name, value)| sources.mca(name, value))?;
        let mca = Mca::new(&sources, DIALECT)?;
        declare_all(&mca);
        Ok(mca)
    }
}

/// The component under test, and the means to start ranks with it.
pub(crate) struct Harness<'a> {
    request: &'a ChildRequest,
    pub subject: &'a Subject,
    index: Cell<usize>,
    runtime: OnceCell<Runtime>,
}

impl Harness<'_> {
    /// Settings that put the component first, even if it is off by default, and `more`.
    pub fn mca(&self, more: &[(&str, &str)]) -> Result<Mca> {
        let suffix = if self.is_addon() { "" } else { "_base_preference" };
        let parameter = format!("{}{suffix}", self.subject.framework);
        self.request.setup.mca(&[&[(&*parameter, &*self.subject.name)], more].concat())
    }

    /// An add-on that is asked for sees the calls of whichever component serves them. If it cannot
    /// be opened, no rank starts.
    pub fn is_addon(&self) -> bool {
        self.subject.framework == "addon"
    }

    /// This process as a rank of its job.
    pub fn runtime(&self) -> Result<&Runtime> {
        match self.runtime.get() {
            Some(runtime) => Ok(runtime),
            None => {
                static ACTIVITY: Activity = Activity::new();
                let runtime = Runtime::start(
                    Rc::new(self.mca(&[])?),
                    mortise_runtime::RuntimeLock::held(),
                    &ACTIVITY,
                )?;
                Ok(self.runtime.get_or_init(|| runtime))
            }
        }
    }

    /// The name of a file that only this case uses; the same on all ranks.
    pub fn path(&self) -> std::path::PathBuf {
        self.request.scratch.join(format!("case-{}", self.index.get()))
    }

    /// Whether a case that the component `server` serves tests the subject.
    pub fn is_served_by(&self, server: &str) -> bool {
        self.is_addon() || server == self.subject.name
    }

    /// What became of the component in each selection that `runtime` has recorded.
    pub fn verdicts(&self, runtime: &Runtime) -> Vec<mortise_mca::Verdict> {
        let records = runtime.records();
        let own = records.iter().filter(|record| record.framework == self.subject.framework);
        let bids = own.flat_map(|record| &record.bids).filter(|bid| bid.name == self.subject.name);
        bids.map(|bid| bid.verdict.clone()).collect()
    }

    /// Why `runtime` did not select the component, the last time.
    pub fn not_selected(&self, runtime: &Runtime) -> Verdict {
        let mut reasons = self.verdicts(runtime).into_iter().filter_map(|verdict| match verdict {
            mortise_mca::Verdict::Chosen => None,
            mortise_mca::Verdict::Declined(reason) => Some(reason),
            other => Some(other.to_string()),
        });
        Verdict::Declined(reasons.next_back().unwrap_or("another component was chosen".into()))
    }
}
