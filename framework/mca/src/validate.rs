//! Checks every setting against the parameters that exist.

use mortise_plugin::{Error, Result};

use crate::dialect::after_prefix;
use crate::mca::unusable_plugin;
use crate::{Assignment, Mca, Overrides};

impl Mca {
    /// Checks every setting that no launcher has: a bad value is an error, an unknown name a warning.
    ///
    /// Declare all frameworks and host parameters first. It opens only the plugins that the
    /// settings name, unless it has to search for what a misspelt name meant.
    pub fn validate(&self) -> Result<()> {
        for (file, plugin) in self.named_plugins()? {
            for entry in plugin.entries() {
                let name = entry.framework.name.as_str();
                self.find_framework_of(name)?;
                let catalogs = self.catalogs.borrow().clone();
                let catalog = catalogs.iter().find(|c| c.name() == name).ok_or_else(|| {
                    unusable_plugin(&format!(
                        "{} is for the unknown framework `{name}`",
                        file.display()
                    ))
                })?;
                catalog.discovered(self)?;
            }
        }
        let all = self.assignments();
        all.iter()
            .filter(|given| !self.was_validated(given))
            .try_for_each(|given| self.check(given))
    }

    /// Warns of keys that look like a component's parameters, and are not.
    pub fn validate_overrides(&self, overrides: &Overrides) -> Result<()> {
        overrides.0.iter().try_for_each(|given| match self.load_owner(&given.name)? {
            true if self.parameter(&given.name).is_none()
                && !self.dialect.is_quiet(&given.name, &given.text) =>
            {
                self.unknown_parameter(given)
            }
            _ => Ok(()),
        })
    }

    fn check(&self, given: &Assignment) -> Result<()> {
        self.load_owner(&given.name)?;
        if self.parameter(&given.name).is_none() {
            if self.dialect.is_quiet(&given.name, &given.text) && !self.is_likely_typo(&given.name)
            {
                return Ok(());
            }
            // A synonym can have any name, and the nearest name can be anybody's.
            self.load_all()?;
        }
        let Some(parameter) = self.parameter(&given.name) else {
            return self.unknown_parameter(given);
        };
        let setting = self.setting(&parameter)?;
        let catalogs = self.catalogs.borrow().clone();
        let is_its_list = |name: &str| setting.origin == given.origin && name == given.name;
        catalogs
            .iter()
            .filter(|catalog| is_its_list(catalog.name()) || is_its_list(catalog.preference.name()))
            .try_for_each(|catalog| catalog.check_list(self, given))
    }

    /// If `name` starts with a framework that only plugins know, loads the component that declares it.
    fn find_framework_of(&self, name: &str) -> Result<()> {
        let owns = |framework| name == framework || after_prefix(name, framework).is_some();
        let is_known = self.catalogs.borrow().iter().any(|catalog| owns(catalog.name()));
        if !is_known && self.parameter(name).is_none() && self.may_be_declared(name) {
            self.load_all()?;
        }
        Ok(())
    }

    /// Loads the components whose prefix `name` has, and says whether there is one.
    pub(crate) fn load_owner(&self, name: &str) -> Result<bool> {
        self.find_framework_of(name)?;
        let mut found = false;
        let catalogs = self.catalogs.borrow().clone();
        for catalog in catalogs {
            let Some(rest) = after_prefix(name, catalog.name()) else { continue };
            for (component, known) in catalog.discovered(self)? {
                found |= after_prefix(rest, component).is_some()
                    && catalog.load(self, component, known).is_ok();
            }
        }
        Ok(found)
    }

    /// Whether `name` is within two edits of a declared name with the same first word.
    fn is_likely_typo(&self, name: &str) -> bool {
        self.parameters().iter().flat_map(|known| known.names()).any(|known| {
            known.split('_').next() == name.split('_').next()
                && strsim::osa_distance(known, name) <= 2
        })
    }

    fn unknown_parameter(&self, given: &Assignment) -> Result<()> {
        if let Some(advice) = self.dialect.advice(&given.name)
            && !self.is_likely_typo(&given.name)
        {
            let complaint =
                Error::other(format!("`{}` has no effect in {}", given.spelling, self.program));
            return self.unknown_name(&given.origin, complaint.asked_by(given).help(advice));
        }
        let parameters = self.parameters();
        let advice = match nearest(&given.name, parameters.iter().map(|known| known.name())) {
            Some(guess) => format!("did you mean `{guess}`?"),
            None => match self.dialect.listing_command {
                Some(command) => format!("`{command}` lists the parameters"),
                None => "remove it, or install the plugin that it belongs to".to_owned(),
            },
        };
        let complaint = Error::other(format!("unknown parameter `{}`", given.spelling));
        self.unknown_name(&given.origin, complaint.asked_by(given).help(advice))
    }
}

/// What to tell someone who has `typed` none of the `known` names.
pub fn advice(typed: &str, known: &[&str]) -> String {
    match nearest(typed, known.iter().copied()) {
        Some(guess) => format!("did you mean `{guess}`?"),
        None => format!("there are: {}", known.join(", ")),
    }
}

/// The name in `known` that is closest to `typed`, if any is close.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let allowed = (typed.len() / 3).max(1);
    known
        .into_iter()
        .filter(|name| name.len().abs_diff(typed.len()) <= allowed)
        .map(|name| (strsim::osa_distance(&typed, name), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, name)| name)
}
