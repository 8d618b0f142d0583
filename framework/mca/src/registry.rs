//! The parameters that exist, and their values.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use mortise_plugin::{Error, Kind, ParamSpec, Params, Result, Value, Values};

use crate::settings::Settings;
use crate::{Assignment, Mca, Origin, Source, nearest, value};

/// A declared parameter.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// Its declaration, under its full name.
    pub spec: ParamSpec,
    /// Its framework, or the first word of a host's parameter.
    pub framework: String,
    /// Its component; `base` if it has none.
    pub component: String,
}

impl Parameter {
    /// Its full name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// Its full name, then its synonyms and former names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name()].into_iter().chain(self.spec.aliases.iter().map(|alias| &*alias.name))
    }

    /// Whether its values are in [`Value::number`].
    pub fn is_numeric(&self) -> bool {
        [Kind::INTEGER, Kind::SIZE, Kind::DURATION, Kind::BOOLEAN, Kind::CHOICE]
            .contains(&self.spec.kind)
    }

    /// Whether [`Mca::set`] can change it. Those that say where settings and plugins are, it cannot.
    pub fn is_writable(&self) -> bool {
        self.framework != "mca"
    }

    /// The value that it has when nobody sets it.
    pub fn default_value(&self) -> Result<Value> {
        self.parse(&self.spec.default, &Origin::default())
    }

    pub(crate) fn parse(&self, text: &str, origin: &Origin) -> Result<Value> {
        value::parse(&self.spec, text).map_err(|fault| {
            let choices = self.spec.choices.iter().map(|choice| &*choice.name);
            let guess = nearest(text, choices).map(|name| format!("did you mean `{name}`?\n"));
            Error::other(format!("{text:?} is not a valid value for `{}`", self.name()))
                .asked_by(origin)
                .because(fault)
                .help(format!(
                    "{}give {}",
                    guess.unwrap_or_default(),
                    value::valid_values(&self.spec)
                ))
        })
    }
}

/// A parameter's value, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The parameter's full name.
    pub name: String,
    /// The value. Its `text` is its canonical spelling, whatever its type.
    pub value: Value,
    /// Where it came from.
    pub origin: Origin,
    /// Whether somebody set it, even if to its default.
    pub given: bool,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:?} ({})", self.name, self.value.text, self.origin)
    }
}

/// Settings for one object. They beat all but the site's override file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides(pub(crate) Vec<Assignment>);

impl Overrides {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The settings, in the order in which they were given.
    pub fn assignments(&self) -> &[Assignment] {
        &self.0
    }
}

/// Parameters are only ever added, so an index stays valid.
#[derive(Default)]
pub(crate) struct Registry {
    all: Vec<Rc<Parameter>>,
    by_name: HashMap<String, usize>,
}

impl Mca {
    /// Declares the host's own parameters, named `<prefix>_<field>`, and reads them.
    pub fn params<P: Params>(&self, prefix: &str) -> Result<P> {
        self.params_for(prefix, &Overrides::default())
    }

    /// As [`Mca::params`], for one object.
    pub fn params_for<P: Params>(&self, prefix: &str, overrides: &Overrides) -> Result<P> {
        let parameters = self.declare_specs(prefix, P::specs());
        let values = parameters.iter().map(|parameter| Ok(self.read(parameter, overrides)?.value));
        Ok(P::from_values(&mut Values::new(&values.collect::<Result<Vec<_>>>()?)))
    }

    /// Declares the host's own parameters without reading them.
    pub fn declare<P: Params>(&self, prefix: &str) {
        self.declare_specs(prefix, P::specs());
    }

    /// Declares one of the host's parameters under its full name.
    pub fn declare_spec(&self, spec: ParamSpec) -> Rc<Parameter> {
        let framework = spec.name.split('_').next().unwrap_or_default().to_owned();
        self.register(spec, &framework, "base")
    }

    /// Keeps those of `pairs` that could set a parameter. `source` names the object.
    pub fn overrides<'a>(
        &self,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
        source: &str,
    ) -> Overrides {
        let assignments = pairs.into_iter().map(|(key, text)| Assignment {
            name: self.dialect.parameter(key),
            ..Assignment::new(key, text, Origin::new(Source::Object, source))
        });
        let known = |name: &str| self.parameter(name).is_some() || self.may_be_declared(name);
        Overrides(assignments.filter(|assignment| known(&assignment.name)).collect())
    }

    /// The parameters that have been declared so far, oldest first.
    pub fn parameters(&self) -> Vec<Rc<Parameter>> {
        self.registry.borrow().all.clone()
    }

    /// The declared parameter that has `name` as one of its names.
    pub fn parameter(&self, name: &str) -> Option<Rc<Parameter>> {
        let registry = self.registry.borrow();
        let respelt = || registry.by_name.get(&self.dialect.parameter(name));
        Some(registry.all[*registry.by_name.get(name).or_else(respelt)?].clone())
    }

    /// A parameter's value for the whole process.
    pub fn setting(&self, parameter: &Parameter) -> Result<Setting> {
        self.read(parameter, &Overrides::default())
    }

    /// Everything that was set, weakest first, whether or not it names a parameter.
    pub fn assignments(&self) -> Vec<Assignment> {
        self.settings.borrow().all().to_vec()
    }

    /// Changes a value for whatever is ranked or read from now on. `place` says who did.
    pub fn set(&self, parameter: &Parameter, text: &str, place: &str) -> Result<()> {
        let new = Assignment::new(parameter.name(), text, Origin::new(Source::Program, place));
        if !parameter.is_writable() {
            return Err(Error::other(format!("`{}` is read only at the start", new.name)));
        }
        parameter.parse(text, &new.origin)?;
        if let Some(catalog) = self.catalogs.borrow().iter().find(|c| c.name() == new.name) {
            catalog.check_list(self, &new)?;
        }
        let mut all = self.assignments();
        let fixed = |old: &Assignment| old.origin.source == Source::OverrideFile;
        if let Some(fixed) = self.settings.borrow().find(parameter.names()).filter(fixed) {
            return Err(overridden(&new, &fixed));
        }
        all.retain(|old| (&old.name, old.origin.source) != (&new.name, Source::Program));
        all.push(new);
        self.settings.replace(Settings::layered(all)?);
        self.revision.update(|revision| revision + 1);
        self.catalogs.borrow().iter().for_each(|catalog| drop(catalog.ranked.take()));
        Ok(())
    }

    /// How often [`Mca::set`] has changed a value.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision.get()
    }

    /// The assignment that gives `parameter` its value for the whole process.
    pub fn assignment(&self, parameter: &Parameter) -> Option<Assignment> {
        self.settings.borrow().find(parameter.names())
    }

    pub(crate) fn declare_specs(
        &self,
        prefix: &str,
        specs: impl IntoIterator<Item = ParamSpec>,
    ) -> Vec<Rc<Parameter>> {
        let (framework, component) = prefix.split_once('_').unwrap_or((prefix, "base"));
        let declare = |spec: ParamSpec| {
            let name = format!("{prefix}_{}", spec.name).into();
            self.register(ParamSpec { name, ..spec }, framework, component)
        };
        specs.into_iter().map(declare).collect()
    }

    /// The first declaration of a name is the one that is listed.
    pub(crate) fn register(
        &self,
        spec: ParamSpec,
        framework: &str,
        component: &str,
    ) -> Rc<Parameter> {
        let Registry { all, by_name } = &mut *self.registry.borrow_mut();
        let (framework, component) = (framework.to_owned(), component.to_owned());
        let parameter = Rc::new(Parameter { spec, framework, component });
        if !by_name.contains_key(parameter.name()) {
            for name in parameter.names() {
                by_name.entry(name.to_owned()).or_insert(all.len());
            }
            all.push(parameter.clone());
        }
        parameter
    }

    pub(crate) fn read(&self, parameter: &Parameter, overrides: &Overrides) -> Result<Setting> {
        let name = parameter.name().to_owned();
        let settings = self.settings.borrow();
        let names: Vec<_> = parameter.names().collect();
        let sets_it = |given: &&Assignment| names.contains(&&*given.name);
        let Some(given) = &settings.find_for(&names, &overrides.0) else {
            let value = parameter.default_value()?;
            return Ok(Setting { name, value, origin: Origin::default(), given: false });
        };
        let value = parameter.parse(&given.text, &given.origin)?;
        if parameter.spec.aliases.iter().any(|alias| alias.deprecated && *alias.name == given.name)
        {
            let warning = Error::other(format!("`{}` is deprecated", given.spelling));
            self.warn_of(&given.origin, warning.asked_by(given).help(format!("use `{name}`")));
        }
        if given.origin.source == Source::OverrideFile && !self.base.suppress_override_warning {
            let users = settings.all().iter().chain(&overrides.0).filter(sets_it).filter(|other| {
                !matches!(other.origin.source, Source::SiteFile | Source::OverrideFile)
                    && value::parse(&parameter.spec, &other.text).as_ref() != Ok(&value)
            });
            users.for_each(|lost| self.warn_of(&lost.origin, overridden(lost, given)));
        }
        Ok(Setting { name, value, origin: given.origin.clone(), given: true })
    }
}

fn overridden(lost: &Assignment, fixed: &Assignment) -> Error {
    Error::other(format!("`{}` cannot be changed here", lost.spelling))
        .asked_by(lost)
        .because(format!("the site fixes {fixed}"))
}
