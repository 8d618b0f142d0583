//! The component under test, and the means to start ranks with it.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mortise_abi::pmi::PmiRef;
use mortise_mca::{Mca, Sources};
use mortise_plugin::Result;
use mortise_runtime::activity::Activity;
use mortise_runtime::conventions::{DIALECT, NAME, declare_all};
use mortise_runtime::{Comm, Runtime, RuntimeLock};

use crate::Setup;
use crate::case::Case;
use crate::protocol::{Subject, Verdict};

impl Setup {
    /// Reads a tolerance, which is a number from 0 to below 1.
    pub fn parse_tolerance(text: &str) -> Option<f64> {
        text.trim().parse().ok().filter(|number| (0.0..1.0).contains(number))
    }

    /// The user's settings beat `defaults`. Their files are not read, so that a run can be repeated.
    pub(crate) fn mca(&self, defaults: &[(&str, &str)]) -> Result<Mca> {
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
        mca.declare_framework::<mortise_network::Framework>();
        Ok(mca)
    }
}

pub(crate) struct Harness<'a> {
    pub setup: &'a Setup,
    pub subject: &'a Subject,
    scratch: &'a Path,
    /// The launcher of a rank that is one of several threads.
    launcher: Option<PmiRef>,
    begun: Cell<usize>,
    runtime: OnceCell<Runtime>,
    /// What [`Harness::mca`] gave last, and for which settings.
    last_mca: RefCell<Option<(String, Rc<Mca>)>>,
}

impl<'a> Harness<'a> {
    pub fn new(
        setup: &'a Setup,
        subject: &'a Subject,
        scratch: &'a Path,
        launcher: Option<PmiRef>,
    ) -> Self {
        let (begun, runtime, last_mca) = Default::default();
        Self { setup, subject, scratch, launcher, begun, runtime, last_mca }
    }

    /// Gives its number.
    pub fn begin_case(&self) -> usize {
        self.begun.replace(self.begun.get() + 1)
    }

    /// Settings that put the component first, even if it is off by default, and `more`.
    pub fn mca(&self, more: &[(&str, &str)]) -> Result<Rc<Mca>> {
        let (key, mut last) = (format!("{more:?}"), self.last_mca.borrow_mut());
        if let Some((_, mca)) = last.as_ref().filter(|(known, _)| *known == key) {
            return Ok(mca.clone());
        }
        let suffix = if self.is_addon() { "" } else { "_base_preference" };
        let parameter = format!("{}{suffix}", self.subject.framework);
        let mca = self.setup.mca(&[&[(&*parameter, &*self.subject.name)], more].concat())?;
        Ok(last.insert((key, Rc::new(mca))).1.clone())
    }

    /// An add-on that is asked for sees the calls of whichever component serves them. If it cannot
    /// be opened, no rank starts.
    pub fn is_addon(&self) -> bool {
        self.subject.framework == "addon"
    }

    /// This process as a rank of its job.
    pub fn runtime(&self) -> Result<&Runtime> {
        static ACTIVITY: Activity = Activity::new();
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime = match &self.launcher {
            Some(launcher) => Runtime::start_as_thread(self.mca(&[])?, launcher.clone()),
            None => Runtime::start(self.mca(&[])?, RuntimeLock::held(), &ACTIVITY),
        }?;
        Ok(self.runtime.get_or_init(|| runtime))
    }

    /// The communicator that the case's dial asks for. `split` makes two, which are used at once.
    pub fn communicator(&self, case: &Case) -> Result<Comm> {
        let world = self.runtime()?.world();
        let colour = match case.word("communicator") {
            "reversed" => 0,
            "split" => u32::from(world.rank() % 3 == 0),
            _ => return Ok(world.clone()),
        };
        Ok(world.split(Some(colour), -(world.rank() as i32))?.expect("it has a colour"))
    }

    /// Waits for all ranks of a job, if there is one.
    pub fn holds_on_any_rank(&self, here: bool) -> Result<bool> {
        let Some(runtime) = self.runtime.get() else { return Ok(here) };
        Ok(runtime.world().allgather_words([u64::from(here)])?.contains(&[1]))
    }

    pub fn finalize(&self) -> Result<()> {
        self.runtime.get().map_or(Ok(()), Runtime::finalize)
    }

    /// The name of a file that only `comm` uses, and only in this case.
    pub fn path(&self, comm: &Comm) -> PathBuf {
        let first = comm.group().iter().next().map_or(0, |peer| peer.0);
        self.scratch.join(format!("case-{}-{first}", self.begun.get()))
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
