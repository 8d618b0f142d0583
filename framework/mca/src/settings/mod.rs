//! What the user set, and where. Nothing here knows which parameters exist.

mod file;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod lines;
mod origin;
mod sources;
mod toml_file;

use std::collections::HashMap;

use config::{Config, ConfigError, Map};
use mortise_plugin::{Error, Result};

pub use origin::{Origin, Source};
pub use sources::Sources;

/// One value as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assignment {
    /// The name without another product's spellings.
    pub name: String,
    /// The name as it was typed.
    pub spelling: String,
    /// The value as it was typed.
    pub text: String,
    /// Where it was typed.
    pub origin: Origin,
}

impl Assignment {
    pub(crate) fn new(name: &str, text: &str, origin: Origin) -> Self {
        Self { name: name.to_owned(), spelling: name.to_owned(), text: text.to_owned(), origin }
    }

    /// Equal in every process for equal words, wherever they were found.
    pub(crate) fn hash(&self) -> u32 {
        let hash = mortise_plugin::raw::fingerprint(&[&self.spelling, "=", &self.text]);
        (hash ^ hash >> 32) as u32
    }
}

impl std::fmt::Display for Assignment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = {:?} ({})", self.spelling, self.text, self.origin)
    }
}

/// The assignments of all sources, layered.
#[derive(Default)]
pub(crate) struct Settings {
    /// Weakest first.
    all: Vec<Assignment>,
    /// For each name, the index of its strongest assignment.
    strongest: HashMap<String, usize>,
}

/// One source, for `config` to merge: each name with the index of its assignment.
#[derive(Clone, Debug)]
struct Layer(Map<String, config::Value>);

impl config::Source for Layer {
    fn clone_into_box(&self) -> Box<dyn config::Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, config::Value>, ConfigError> {
        Ok(self.0.clone())
    }
}

impl Settings {
    /// Within one source, the later of two assignments wins.
    pub fn layered(mut all: Vec<Assignment>) -> Result<Self> {
        all.sort_by_key(|assignment| assignment.origin.source);
        let mut builder = Config::builder();
        let mut indices = 0u64..;
        for source in all.chunk_by(|a, b| a.origin.source == b.origin.source) {
            // `config` would take other characters for a path; no parameter has them.
            let indexed = source.iter().zip(&mut indices).filter(|(given, _)| is_name(&given.name));
            let layer = indexed.map(|(given, index)| (given.name.clone(), index.into()));
            builder = builder.add_source(Layer(layer.collect()));
        }
        let strongest = builder
            .build()
            .and_then(Config::try_deserialize)
            .map_err(|cause| Error::other("cannot merge the settings").because(cause))?;
        Ok(Self { all, strongest })
    }

    pub fn all(&self) -> &[Assignment] {
        &self.all
    }

    /// The strongest assignment to any of `names`, which are one parameter's.
    pub fn find<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&Assignment> {
        let index = names.into_iter().filter_map(|name| self.strongest.get(name)).max()?;
        Some(&self.all[*index])
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}
