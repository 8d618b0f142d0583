//! The add-ons that the user asked for. Without any, nothing here is on the path of a call.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use mortise_abi::addon::{AddonRef, ObserverRef, Opened};
use mortise_abi::coll::CollRef;
use mortise_abi::{Context, addon};
use mortise_mca::{Overrides, Verdict};
use mortise_plugin::{Framework, Result};

use crate::progress::engine::Engine;

#[derive(Default)]
pub(crate) struct Addons {
    /// By falling priority.
    open: OnceCell<Vec<(String, AddonRef)>>,
    observers: OnceCell<Vec<ObserverRef>>,
    /// Those of them that follow the program's calls.
    followers: OnceCell<Vec<ObserverRef>>,
    /// The contexts of the program's own messages. They are noted only for add-ons.
    pub communicators: RefCell<BTreeSet<Context>>,
}

impl Addons {
    pub fn all(&self) -> &[(String, AddonRef)] {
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

    /// Those that come between the user's choices and the priorities.
    pub fn choosers(&self) -> impl Iterator<Item = (&str, CollRef)> {
        self.all().iter().filter_map(|(name, addon)| Some((name.as_str(), addon.chooser()?)))
    }

    pub fn observers(&self) -> &[ObserverRef] {
        self.observers.get().map_or(&[], Vec::as_slice)
    }

    pub fn followers(&self) -> &[ObserverRef] {
        self.followers.get().map_or(&[], Vec::as_slice)
    }

    pub fn note_communicator(&self, context: Context) {
        if !self.is_empty() {
            self.communicators.borrow_mut().insert(context);
        }
    }

    /// Comes before any component that they could wrap is opened.
    pub fn open_all(&self, engine: &Rc<Engine>) -> Result<()> {
        let mut ranking = engine.process.mca.rank::<addon::Framework>(&Overrides::default())?;
        let mut open = Vec::new();
        for candidate in &ranking.candidates {
            let name = candidate.name();
            let addon = candidate.open(&super::host::new(engine, candidate));
            let unusable = format!("cannot use add-on `{name}`");
            open.push((name.to_owned(), addon.map_err(|error| error.context(unusable))?));
            ranking.record.note(name, Verdict::Chosen);
        }
        if !open.is_empty() {
            engine.note_selection(ranking.record);
        }
        self.observers
            .get_or_init(|| open.iter().filter_map(|(_, addon)| addon.observer()).collect());
        let following = self.observers().iter().filter(|observer| observer.follows_calls());
        engine
            .requests
            .tell_of_finishing(self.followers.get_or_init(|| following.cloned().collect()));
        self.open.get_or_init(|| open);
        Ok(())
    }
}
