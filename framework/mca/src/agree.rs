//! What the processes of a job must have in common.

use std::collections::BTreeMap;
use std::path::Path;

use mortise_plugin::Kind;
use mortise_plugin::raw::fingerprint;

use crate::dialect::after_prefix;
use crate::{Assignment, Mca, Overrides, Parameter, list, read_text};

impl Mca {
    /// The name and canonical value of each list, priority and `agreed` parameter of the declared
    /// frameworks that is not at its default, sorted by name.
    ///
    /// It does not depend on what has been ranked, so it loads the components that settings name.
    pub fn agreed(&self) -> Vec<(String, String)> {
        self.agreed_among(&self.assignments(), &Overrides::default())
    }

    /// As [`Mca::agreed`], for the parameters that `overrides` set.
    pub fn agreed_in(&self, overrides: &Overrides) -> Vec<(String, String)> {
        self.agreed_among(overrides.assignments(), overrides)
    }

    fn agreed_among(&self, given: &[Assignment], overrides: &Overrides) -> Vec<(String, String)> {
        let differing = |given: &Assignment| {
            if overrides.is_empty() && self.is_left_out(&given.name) {
                return None;
            }
            self.load_owner(&given.name).ok()?;
            let parameter = self.parameter(&given.name).filter(|known| known.spec.agreed)?;
            let value =
                self.canonical(&parameter, &self.read(&parameter, overrides).ok()?.value.text);
            (value != self.canonical(&parameter, &parameter.default_value().ok()?.text))
                .then(|| (parameter.name().to_owned(), value))
        };
        given.iter().filter_map(differing).collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    /// Whether `name` is a parameter of a component that a list leaves out.
    fn is_left_out(&self, name: &str) -> bool {
        self.catalogs.borrow().iter().any(|catalog| {
            let Some(rest) = after_prefix(name, catalog.name()) else { return false };
            let mut components =
                catalog.discovered(self).into_iter().flat_map(|discovered| discovered.keys());
            components.any(|each| after_prefix(rest, each).is_some() && !catalog.admits(self, each))
        })
    }

    fn canonical(&self, parameter: &Parameter, text: &str) -> String {
        match parameter.spec.kind {
            Kind::LIST if parameter.name() == parameter.framework => {
                list::canonical(&self.dialect, parameter.name(), text)
            }
            // One file can have another path on each machine, and one path another content.
            Kind::PATH if !text.is_empty() => match read_text(Path::new(text)) {
                Ok(content) => {
                    format!("a file with the checksum {:016x}", fingerprint(&[&content]))
                }
                Err(_) => text.to_owned(),
            },
            _ => text.to_owned(),
        }
    }
}
