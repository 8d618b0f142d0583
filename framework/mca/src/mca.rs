//! [`Mca`], the state of this crate in one process.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mortise_plugin::{Counter, Error, Result};

use crate::catalog::Catalog;
use crate::load::{Plugin, PluginIndex};
use crate::own_params::{self, Base};
use crate::registry::Registry;
use crate::settings::Settings;
use crate::{Assignment, Dialect, Origin, Source, Sources, logging};

/// A process's settings, parameters, components and counters.
pub struct Mca {
    pub(crate) program: &'static str,
    pub(crate) dialect: Dialect,
    pub(crate) base: Base,
    pub(crate) settings: RefCell<Settings>,
    pub(crate) registry: RefCell<Registry>,
    pub(crate) catalogs: RefCell<Vec<Rc<Catalog>>>,
    pub(crate) revision: Cell<u64>,
    prefix: Option<PathBuf>,
    user_folder: Option<PathBuf>,
    /// Hashes of the assignments that a launcher has validated.
    validated: BTreeSet<u32>,
    plugin_index: OnceCell<PluginIndex>,
    named_plugins: OnceCell<Result<Vec<(PathBuf, Plugin)>>>,
    counters: RefCell<Vec<NamedCounter>>,
    warnings: RefCell<Vec<Error>>,
    warned: RefCell<HashSet<String>>,
}

/// A counter, as tools list it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedCounter {
    /// Its full name.
    pub name: String,
    /// What it counts.
    pub help: String,
    /// The total.
    pub counter: Counter,
}

impl Mca {
    /// Reads the settings of `sources`. No plugin is opened yet.
    pub fn new(sources: &Sources, dialect: Dialect) -> Result<Self> {
        let mut mca = Self {
            program: sources.program,
            dialect,
            base: Base::default(),
            settings: sources.gather(&dialect)?.into(),
            registry: RefCell::default(),
            catalogs: RefCell::default(),
            revision: Cell::new(0),
            prefix: sources.prefix.clone(),
            user_folder: sources.user_folder.clone(),
            validated: sources.validated(),
            plugin_index: OnceCell::new(),
            named_plugins: OnceCell::new(),
            counters: RefCell::default(),
            warnings: RefCell::default(),
            warned: RefCell::default(),
        };
        mca.base = mca.params(own_params::PREFIX)?;
        mca.declare_specs(own_params::PREFIX, own_params::file_lists());
        logging::show_host(mca.base.verbose.0);
        Ok(mca)
    }

    /// Reads the variables and the user's files of the program of that name, and those of its
    /// installation at `prefix`. See [`Sources`].
    pub fn for_process(program: &'static str, prefix: Option<&Path>) -> Result<Self> {
        Self::new(&Sources::of_process(program, prefix), Dialect::default())
    }

    /// Has only these settings, as if from `--mca`.
    pub fn with_settings(pairs: &[(&str, &str)]) -> Result<Self> {
        let mut sources = Sources::new("program");
        pairs.iter().try_for_each(|(name, value)| sources.mca(name, value))?;
        Self::new(&sources, Dialect::default())
    }

    /// The installation that it reads.
    pub fn prefix(&self) -> Option<&Path> {
        self.prefix.as_deref()
    }

    /// The counter called `full_name`, which is made at its first mention.
    pub fn counter(&self, full_name: &str, help: &str) -> Counter {
        let mut counters = self.counters.borrow_mut();
        if let Some(known) = counters.iter().find(|known| known.name == full_name) {
            return known.counter;
        }
        let counter = Counter::leaked();
        counters.push(NamedCounter { name: full_name.to_owned(), help: help.to_owned(), counter });
        counter
    }

    /// Every counter, oldest first.
    pub fn counters(&self) -> Vec<NamedCounter> {
        self.counters.borrow().clone()
    }

    /// The warnings since the last call. None is given twice.
    pub fn take_warnings(&self) -> Vec<Error> {
        self.warnings.take()
    }

    /// Puts `label`, such as `rank 3`, on every line that this process logs.
    pub fn set_log_label(&self, label: &str) {
        logging::set_label(label);
    }

    /// Logs `text` whatever the verbosity, because the user asked for it.
    pub fn log(&self, text: &str) {
        logging::show_always();
        tracing::info!(target: logging::ALWAYS, "{text}");
    }

    /// The folders in which plugins are looked for, in order.
    pub fn search_path(&self) -> &[PathBuf] {
        &self.plugin_index().folders
    }

    pub(crate) fn warn(&self, warning: Error) {
        if self.warned.borrow_mut().insert(warning.to_string()) {
            self.warnings.borrow_mut().push(warning);
        }
    }

    /// Warns of a setting, unless the launcher has seen it and done so.
    pub(crate) fn warn_of(&self, origin: &Origin, warning: Error) {
        let settings = self.settings.borrow();
        let seen = |given: &Assignment| given.origin != *origin || self.was_validated(given);
        if origin.source == Source::Object || !settings.all().iter().all(seen) {
            self.warn(warning);
        }
    }

    pub(crate) fn was_validated(&self, given: &Assignment) -> bool {
        self.validated.contains(&given.hash())
    }

    /// Warns of an unknown name, or fails under `mca_base_strict`.
    pub(crate) fn unknown_name(&self, origin: &Origin, complaint: Error) -> Result<()> {
        if self.base.strict {
            return Err(complaint);
        }
        self.warn_of(origin, complaint);
        Ok(())
    }

    pub(crate) fn plugin_index(&self) -> &PluginIndex {
        self.plugin_index.get_or_init(|| {
            let mut plugin_index = PluginIndex::default();
            let users = self.user_folder.as_ref().map(|folder| folder.join("components"));
            for folder in split_paths(&self.base.component_path).chain(users) {
                if let Err(refusal) = plugin_index.add_if_safe(&folder) {
                    self.warn(refusal);
                }
            }
            // Whoever can write here can replace the library itself.
            if let Some(prefix) = &self.prefix {
                plugin_index.add(&prefix.join("lib").join(self.program.to_lowercase()));
            }
            plugin_index
        })
    }

    /// The files of `--plugin`. Only opening them tells which framework they serve.
    pub(crate) fn named_plugins(&self) -> Result<&[(PathBuf, Plugin)]> {
        let open = |file: PathBuf| {
            let file = std::path::absolute(&file).unwrap_or(file);
            let plugin = Plugin::open(&file, self.program)
                .map_err(|error| unusable_plugin(error.message()))?;
            match plugin.entries().next() {
                Some(_) => Ok((file, plugin)),
                None => Err(unusable_plugin(&format!("{} declares no component", file.display()))),
            }
        };
        let opened = || split_paths(&self.base.plugins).map(open).collect();
        self.named_plugins.get_or_init(opened).as_deref().map_err(Error::clone)
    }
}

pub(crate) fn unusable_plugin(reason: &str) -> Error {
    Error::other("cannot use a plugin").asked_by("--plugin").because(reason)
}

fn split_paths(list: &Option<PathBuf>) -> impl Iterator<Item = PathBuf> {
    list.iter().flat_map(std::env::split_paths).filter(|path| !path.as_os_str().is_empty())
}
