//! The add-ons that the user asked for. Without any, nothing here is on the path of a call.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::io::Write;
use std::rc::Rc;

use mortise_abi::addon::{AddonRef, Opened};
use mortise_abi::coll::CollRef;
use mortise_abi::pml::Receipt;
use mortise_abi::{Context, Host, RequestId, addon};
use mortise_mca::{Candidate, Overrides, Verdict};
use mortise_plugin::{Framework, Result};

use crate::objects::Comm;
use crate::progress::engine::Engine;

#[derive(Default)]
pub(crate) struct Addons {
    /// By falling priority.
    open: OnceCell<Vec<(String, AddonRef)>>,
    /// The contexts of the program's own messages. They are noted only for add-ons.
    pub communicators: RefCell<HashSet<Context>>,
}

impl Addons {
    fn all(&self) -> &[(String, AddonRef)] {
        self.open.get().map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all().is_empty()
    }

    /// `module`, inside the wrappers of all add-ons.
    pub fn wrap<F: Framework>(&self, name: &str, module: F::Module) -> Result<F::Module> {
        if self.is_empty() {
            return Ok(module);
        }
        let innermost_first = self.all().iter().rev();
        let bare = Opened::new::<F>(name, &module);
        innermost_first.fold(bare, |inner, (_, addon)| addon.wrap(inner)).module::<F>()
    }

    /// The coll components that come before selection, with their names.
    pub fn layers(&self) -> impl Iterator<Item = (&str, CollRef)> {
        self.all().iter().filter_map(|(name, addon)| Some((name.as_str(), addon.collectives()?)))
    }

    pub fn completed(&self, request: RequestId, receipt: &Receipt) {
        self.all().iter().for_each(|(_, addon)| addon.completed(request, receipt));
    }

    pub fn note_communicator(&self, context: Context) {
        if !self.is_empty() {
            self.communicators.borrow_mut().insert(context);
        }
    }

    /// Brings each add-on's reports to rank 0 of `world`, and shows what it makes of them.
    pub fn conclude(&self, world: &Comm) -> Result<()> {
        let process = &world.engine().process;
        let warn = |name: &str, error: mortise_plugin::Error| {
            process.warn(&error.context(format!("add-on `{name}`")));
        };
        // All report first, so that none sees the messages that carry another's report.
        let reports: Vec<_> = self.all().iter().map(|(_, addon)| addon.report()).collect();
        for ((name, addon), report) in self.all().iter().zip(reports) {
            let report = report.map_err(|error| warn(name, error)).unwrap_or_default();
            let gathered = world.on_errand("MPI_Finalize", || world.gather_bytes(&report))?;
            match gathered.map(|reports| addon.conclude(reports)) {
                Some(Ok(text)) => drop(std::io::stderr().write_all(text.as_bytes())),
                Some(Err(error)) => warn(name, error),
                None => {}
            }
        }
        Ok(())
    }
}

impl Engine {
    /// Comes before any component that they could wrap is opened.
    pub fn open_addons(self: &Rc<Self>) -> Result<()> {
        let mut ranking = self.process.mca.rank::<addon::Framework>(&Overrides::default())?;
        let mut open = Vec::new();
        for candidate in &ranking.candidates {
            let name = candidate.name();
            let addon = candidate.open(&self.host("addon", name));
            let unusable = format!("cannot use add-on `{name}`");
            open.push((name.to_owned(), addon.map_err(|error| error.context(unusable))?));
            ranking.record.note(name, Verdict::Chosen);
        }
        if !open.is_empty() {
            self.note_selection(ranking.record);
        }
        self.addons.open.get_or_init(|| open);
        Ok(())
    }

    /// Opens a component, and lets the add-ons wrap it.
    pub fn open<F: Framework<Host = Host>>(
        self: &Rc<Self>,
        candidate: &Candidate<F>,
    ) -> Result<F::Module> {
        let module = candidate.open(&self.host(F::INFO.name.as_str(), candidate.name()))?;
        self.addons.wrap::<F>(candidate.name(), module)
    }
}
