//! Decides which source gives a setting its value.
//!
//! Each [`Source`] is one layer of a [`Config`], which merges them and keeps the winning value of
//! each name with its origin. Between a parameter's synonyms, and against an object's overrides, the
//! order of [`Source`] decides. Nothing here knows which parameters exist.

use std::fmt;

use config::{Config, ConfigError, Map, Value, ValueKind};
use mortise_plugin::{Error, Result};

/// The kinds of source, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The parameter's declaration.
    #[default]
    Default,
    /// The installation's file in `etc/`.
    SiteFile,
    /// The user's file, in the program's folder in `~/.config`.
    UserFile,
    /// A file given with `--tune`.
    TuneFile,
    /// A variable with the [`Dialect`](crate::Dialect)'s prefix.
    ForeignEnvironment,
    /// A variable with the program's own prefix, such as `MORTISE_MCA_`.
    Environment,
    /// `--mca`.
    CommandLine,
    /// The running program, through [`Mca::set`](crate::Mca::set).
    Program,
    /// The [`Overrides`](crate::Overrides) of one object.
    Object,
    /// The installation's override file.
    OverrideFile,
}

impl Source {
    /// The layers, in the order in which they are merged: each overrides those before it.
    const LAYERS: [Self; 9] = [
        Self::SiteFile,
        Self::UserFile,
        Self::TuneFile,
        Self::ForeignEnvironment,
        Self::Environment,
        Self::CommandLine,
        Self::Program,
        Self::Object,
        Self::OverrideFile,
    ];
}

// The layers are all sources but the default, in their own order.
const _: () = {
    let mut index = 0;
    while index < Source::OverrideFile as usize {
        assert!(Source::LAYERS[index] as usize == index + 1);
        index += 1;
    }
};

/// A source, down to the line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// Its kind, and so its strength.
    pub source: Source,
    /// The file, variable, option or object.
    pub place: String,
    /// The line of a file, counted from 1.
    pub line: Option<usize>,
}

impl Origin {
    pub(crate) fn new(source: Source, place: impl Into<String>) -> Self {
        Self { source, place: place.into(), line: None }
    }

    pub(crate) fn at(&self, line: usize) -> Self {
        Self { line: Some(line), ..self.clone() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.source, self.line) {
            (Source::Default, _) => f.write_str("default"),
            (Source::Environment | Source::ForeignEnvironment, _) => {
                write!(f, "environment variable {}", self.place)
            }
            (_, Some(line)) => write!(f, "{}, line {line}", self.place),
            (_, None) => f.write_str(&self.place),
        }
    }
}

/// One value as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assignment {
    /// The name, with the dialect's prefixes and aliases resolved.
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

    /// Covers the name and the value but not the origin, and is the same in every process.
    pub(crate) fn hash(&self) -> u32 {
        let hash = mortise_plugin::raw::fingerprint(&[&self.spelling, "=", &self.text]);
        (hash ^ hash >> 32) as u32
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:?} ({})", self.spelling, self.text, self.origin)
    }
}

/// The assignments of all sources, layered.
#[derive(Default)]
pub(crate) struct Settings {
    merged: Config,
    /// Weakest first, with those that lost, for validation and reports.
    all: Vec<Assignment>,
}

impl Settings {
    pub fn layered(mut all: Vec<Assignment>) -> Result<Self> {
        all.sort_by_key(|given| given.origin.source);
        let layers = Source::LAYERS.map(|source| Layer::of(source, &all));
        let merged = layers.into_iter().fold(Config::builder(), |b, layer| b.add_source(layer));
        let merged = merged.build();
        let merged =
            merged.map_err(|why| Error::other("cannot merge the settings").because(why))?;
        Ok(Self { merged, all })
    }

    pub fn all(&self) -> &[Assignment] {
        &self.all
    }

    /// The winning assignment to a parameter that has these `names`.
    pub fn find<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<Assignment> {
        let ValueKind::Table(merged) = &self.merged.cache.kind else { return None };
        let found = names.into_iter().filter_map(|name| from_value(name, merged.get(name)?));
        found.max_by_key(|(order, given)| (given.origin.source, *order)).map(|(_, given)| given)
    }

    /// As [`Settings::find`], for an object that has assignments of its own.
    pub fn find_for(&self, names: &[&str], object: &[Assignment]) -> Option<Assignment> {
        let own = object.iter().rfind(|given| names.contains(&&*given.name)).cloned();
        let shared = self.find(names.iter().copied());
        shared.into_iter().chain(own).max_by_key(|given| given.origin.source)
    }
}

/// What one source sets. Of two assignments to a name, the later wins.
#[derive(Clone, Debug)]
struct Layer(Map<String, Value>);

impl Layer {
    fn of(source: Source, all: &[Assignment]) -> Self {
        // `config` would take a dot or a bracket for a path; no parameter's name has one.
        let is_key = |name: &str| super::is_name(name) && !name.contains('.');
        let own = all.iter().filter(|given| given.origin.source == source && is_key(&given.name));
        Self(own.zip(0..).map(|(given, at)| (given.name.clone(), to_value(given, at))).collect())
    }
}

impl config::Source for Layer {
    fn clone_into_box(&self) -> Box<dyn config::Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(self.0.clone())
    }
}

/// `order` is the assignment's position in its layer, which decides between synonyms.
fn to_value(Assignment { text, spelling, origin, .. }: &Assignment, order: u64) -> Value {
    let (source, line) = (origin.source as u64, origin.line.map(|line| line as u64));
    let fields: Vec<Value> = vec![
        text.as_str().into(),
        spelling.as_str().into(),
        source.into(),
        line.into(),
        order.into(),
    ];
    Value::new(Some(&origin.place), fields)
}

fn from_value(name: &str, value: &Value) -> Option<(u64, Assignment)> {
    let (text, spelling, source, line, order): (_, _, u64, _, _) =
        value.clone().try_deserialize().ok()?;
    let source = Source::LAYERS.into_iter().find(|layer| *layer as u64 == source)?;
    let origin = Origin { source, place: value.origin()?.to_owned(), line };
    Some((order, Assignment { name: name.to_owned(), spelling, text, origin }))
}
