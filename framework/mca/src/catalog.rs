//! The components that a framework has, each loaded when it is first needed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mortise_plugin::raw::{Entry, FrameworkInfo, linked_in};
use mortise_plugin::{About, ComponentRef, Error, Framework, Result, Version};

use crate::dialect::{after_prefix, is_listed};
use crate::list::NameList;
use crate::load::{self, Plugin};
use crate::logging::{self, Route};
use crate::mca::unusable_plugin;
use crate::select::Ranked;
use crate::{Assignment, Mca, Parameter, own_params};

pub(crate) struct Catalog {
    pub info: &'static FrameworkInfo,
    pub list: Rc<Parameter>,
    pub preference: Rc<Parameter>,
    pub verbose: Rc<Parameter>,
    discovered: OnceCell<Result<BTreeMap<String, Discovered>>>,
    /// The ranking without overrides.
    pub ranked: RefCell<Option<Ranked>>,
}

/// A component that is found by name.
pub(crate) struct Discovered {
    /// `None` if it is linked in.
    pub file: Option<PathBuf>,
    /// Weaker files that hold a component of the same name.
    shadowed: Vec<PathBuf>,
    /// Set if it had to be loaded to learn its name.
    found: Option<Created>,
    loaded: OnceCell<Result<Rc<Loaded>>>,
}

#[derive(Clone)]
struct Created {
    component: ComponentRef,
    built_for: &'static FrameworkInfo,
    /// `None` if it is linked in.
    plugin: Option<Plugin>,
}

impl Created {
    fn new(entry: &Entry, plugin: Option<Plugin>) -> Self {
        Self { component: (entry.create)(), built_for: entry.framework, plugin }
    }
}

pub(crate) struct Loaded {
    pub component: ComponentRef,
    pub built_for: &'static FrameworkInfo,
    pub about: About,
    pub priority: Rc<Parameter>,
    /// In the order of their declaration.
    pub parameters: Vec<Rc<Parameter>>,
    /// It has been opened, and did not decline.
    pub opened: Cell<bool>,
}

/// A framework, as tools list it.
#[derive(Clone)]
#[non_exhaustive]
pub struct FrameworkSummary {
    /// Its name.
    pub name: &'static str,
    /// What it is for.
    pub help: &'static str,
    /// The version of its interface.
    pub version: Version,
    /// Its components, by name.
    pub components: Vec<ComponentSummary>,
}

/// A component, as tools list it.
#[derive(Clone)]
pub struct ComponentSummary {
    /// Its name.
    pub name: String,
    /// `None` if it is linked in.
    pub file: Option<PathBuf>,
    /// What it says of itself, or why it cannot be loaded.
    pub about: Result<About>,
    component: Option<Rc<Loaded>>,
    /// The framework's list does not leave it out.
    pub admitted: bool,
}

impl ComponentSummary {
    /// What this machine lacks for it to work, if it can tell without being opened.
    pub fn probe(&self, mca: &Mca) -> Option<Error> {
        let loaded = self.component.as_ref()?;
        let values = loaded.parameters.iter().map(|parameter| Ok(mca.setting(parameter)?.value));
        values.collect::<Result<Vec<_>>>().and_then(|values| loaded.component.probe(&values)).err()
    }
}

impl Mca {
    /// Makes a framework found to [`Mca::validate`] and [`Mca::load_all`]. It opens no plugin.
    pub fn declare_framework<F: Framework>(&self) {
        self.catalog(F::INFO);
    }

    /// Loads every component of every declared framework, and so declares all their parameters.
    pub fn load_all(&self) -> Result<Vec<FrameworkSummary>> {
        // The list grows as components declare frameworks of their own.
        let catalogs = (0..).map_while(|index| self.catalogs.borrow().get(index).cloned());
        catalogs.map(|catalog| catalog.load_all(self)).collect()
    }

    /// The framework and the name of each component that has been opened, and did not decline.
    pub fn opened(&self) -> Vec<(&'static str, String)> {
        let mut opened = Vec::new();
        for catalog in self.catalogs.borrow().iter() {
            for (name, found) in catalog.discovered.get().into_iter().flatten().flatten() {
                if matches!(found.loaded.get(), Some(Ok(loaded)) if loaded.opened.get()) {
                    opened.push((catalog.name(), name.clone()));
                }
            }
        }
        opened
    }

    /// The file of a component; `None` if it is linked in, or has not been found.
    pub fn file_of(&self, framework: &str, name: &str) -> Option<PathBuf> {
        let catalogs = self.catalogs.borrow();
        let catalog = catalogs.iter().find(|catalog| catalog.name() == framework)?;
        catalog.discovered.get()?.as_ref().ok()?.get(name)?.file.clone()
    }

    pub(crate) fn catalog(&self, info: &'static FrameworkInfo) -> Rc<Catalog> {
        let name = info.name.as_str();
        if let Some(found) = self.catalogs.borrow().iter().find(|found| found.name() == name) {
            return found.clone();
        }
        let list = self.register(own_params::list(name), name, "base");
        let [preference, verbose] = [own_params::preference(), own_params::verbose()]
            .map(|spec| self.declare_specs(&format!("{name}_base"), [spec]).remove(0));
        let (discovered, ranked) = Default::default();
        let catalog = Rc::new(Catalog { info, list, preference, verbose, discovered, ranked });
        self.catalogs.borrow_mut().push(catalog.clone());
        catalog
    }

    /// Whether a framework or a component that is not loaded yet could have a parameter `name`.
    pub(crate) fn may_be_declared(&self, name: &str) -> bool {
        let named = self.named_plugins().unwrap_or_default().iter();
        let entries = linked_in().chain(named.flat_map(|(_, plugin)| plugin.entries()));
        let on_path =
            self.plugin_index().files.keys().filter_map(|stem| Some(stem.split_once('_')?.0));
        let mut frameworks = entries.map(|entry| entry.framework.name.as_str()).chain(on_path);
        frameworks.any(|framework| name == framework || after_prefix(name, framework).is_some())
    }
}

impl Catalog {
    pub fn name(&self) -> &'static str {
        self.info.name.as_str()
    }

    pub fn verbosity(&self, mca: &Mca) -> Result<i32> {
        Ok(mca.setting(&self.verbose)?.value.number as i32)
    }

    /// Of components with one name, `--plugin` beats the search path, which beats a linked-in one.
    pub fn discovered(&self, mca: &Mca) -> Result<&BTreeMap<String, Discovered>> {
        let find = || {
            let found = |file: Option<&Path>, found| Discovered {
                file: file.map(Path::to_owned),
                shadowed: Vec::new(),
                found,
                loaded: OnceCell::new(),
            };
            let created = |entry: &Entry, file, plugin| {
                let created = Created::new(entry, plugin);
                (created.component.about().name.to_string(), found(file, Some(created)))
            };
            let mut discovered = BTreeMap::new();
            discovered.extend(self.own(linked_in()).map(|entry| created(entry, None, None)));
            for (name, files) in mca.plugin_index().components(self.name()) {
                let shadowed = files[1..].to_vec();
                let first = Discovered { shadowed, ..found(Some(&files[0]), None) };
                discovered.insert(name.to_owned(), first);
            }
            for (file, plugin) in mca.named_plugins()? {
                for entry in self.own(plugin.entries()) {
                    load::check(file, entry, self.info, mca.program)
                        .map_err(|e| unusable_plugin(e.message()))?;
                    let (name, mut named) = created(entry, Some(file), Some(*plugin));
                    if let Some(Discovered { file: Some(other), shadowed, .. }) =
                        discovered.remove(&name)
                    {
                        named.shadowed = [vec![other], shadowed].concat();
                    }
                    discovered.insert(name, named);
                }
            }
            Ok(discovered)
        };
        self.discovered.get_or_init(find).as_ref().map_err(Error::clone)
    }

    pub fn load(&self, mca: &Mca, name: &str, found: &Discovered) -> Result<Rc<Loaded>> {
        let verbosity = self.verbosity(mca)?;
        let load = || {
            let Created { component, built_for, plugin } = match (&found.found, &found.file) {
                (Some(found), _) => found.clone(),
                (None, file) => self.open(mca, name, file.as_deref().unwrap_or(Path::new("")))?,
            };
            let (framework, about) = (self.name(), component.about());
            self.warn_of_shadowed(mca, name, found);
            if verbosity > 0 {
                let (module, tag) = (about.module.to_string(), format!("{framework}/{name}"));
                logging::show_component(Route { module, tag, verbosity }, plugin.map(|p| p.0));
            }
            let prefix = format!("{framework}_{name}");
            let synonyms = mca.dialect.priority_synonyms.iter().filter(|(f, _)| *f == framework);
            let priority = synonyms
                .fold(own_params::priority(about.priority), |spec, (_, word)| {
                    spec.synonym(&format!("{prefix}_{word}"))
                });
            let priority = mca.declare_specs(&prefix, [priority]).remove(0);
            let parameters = mca.declare_specs(&prefix, component.params()?);
            for declared in component.frameworks() {
                mca.catalog(declared.info());
            }
            Ok(Rc::new(Loaded {
                component,
                built_for,
                about,
                priority,
                parameters,
                opened: Cell::new(false),
            }))
        };
        found.loaded.get_or_init(load).clone()
    }

    /// Whether the framework's list lets `name` take part.
    pub fn admits(&self, mca: &Mca, name: &str) -> bool {
        let list = mca.setting(&self.list).map(|list| list.value.text).unwrap_or_default();
        let mut list = NameList::parse(&mca.dialect, self.name(), &list);
        let present = self.discovered(mca).into_iter().flatten().map(|(name, _)| name.as_str());
        list.substitute(&mca.dialect, self.name(), &present.collect::<Vec<_>>());
        self.is_included(mca, &list, name)
            || is_listed(mca.dialect.essential_components, self.name(), name)
    }

    /// Whether `name` takes part under the list `filter`.
    pub fn is_included(&self, mca: &Mca, filter: &NameList, name: &str) -> bool {
        if !mca.dialect.optional_frameworks.contains(&self.name()) {
            return filter.admits(name);
        }
        let sets_it = |given: &Assignment| {
            after_prefix(&given.name, self.name())
                .and_then(|rest| after_prefix(rest, name))
                .is_some()
        };
        let found = self.discovered(mca).ok().and_then(|discovered| discovered.get(name));
        let is_given =
            found.is_some_and(|found| matches!(found.found, Some(Created { plugin: Some(_), .. })));
        let is_set = mca.settings.borrow().all().iter().any(sets_it);
        !filter.excludes(name) && (filter.wants(name) || is_given || is_set)
    }

    pub fn load_all(&self, mca: &Mca) -> Result<FrameworkSummary> {
        let components = self.discovered(mca)?.iter().map(|(name, found)| {
            let loaded = self.load(mca, name, found);
            ComponentSummary {
                name: name.clone(),
                admitted: self.admits(mca, name),
                component: loaded.clone().ok(),
                file: found.file.clone(),
                about: loaded.map(|loaded| loaded.about.clone()),
            }
        });
        Ok(FrameworkSummary {
            name: self.name(),
            help: self.info.help.as_str(),
            version: self.info.version,
            components: components.collect(),
        })
    }

    fn warn_of_shadowed(&self, mca: &Mca, name: &str, found: &Discovered) {
        let Some(file) = &found.file else { return };
        let others = found.shadowed.iter().filter(|other| !is_same_plugin(file, other));
        let others: Vec<_> = others.map(|other| other.display().to_string()).collect();
        if !others.is_empty() {
            mca.warn(
                Error::other(format!("several plugins hold {} component `{name}`", self.name()))
                    .because(format!("using {}\nand not {}", file.display(), others.join(" or ")))
                    .help("remove one, or rename its component"),
            );
        }
    }

    fn own(
        &self,
        entries: impl Iterator<Item = &'static Entry>,
    ) -> impl Iterator<Item = &'static Entry> {
        entries.filter(|entry| entry.framework.name == self.info.name)
    }

    fn open(&self, mca: &Mca, name: &str, file: &Path) -> Result<Created> {
        let plugin = Plugin::open(file, mca.program)?;
        for entry in self.own(plugin.entries()) {
            load::check(file, entry, self.info, mca.program)?;
            let created = Created::new(entry, Some(plugin));
            if &*created.component.about().name == name {
                return Ok(created);
            }
        }
        let (file, framework) = (file.display(), self.name());
        Err(Error::other(format!("{file} holds no {framework} component called `{name}`")))
    }
}

/// Whether two paths lead to one file, or to copies of it.
fn is_same_plugin(one: &Path, other: &Path) -> bool {
    let (Ok(first), Ok(second)) = (one.metadata(), other.metadata()) else { return false };
    (first.dev(), first.ino()) == (second.dev(), second.ino())
        || first.len() == second.len() && fs::read(one).ok() == fs::read(other).ok()
}
