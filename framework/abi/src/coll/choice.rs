//! What an add-on may choose among.

use std::fmt;

use abi_stable::StableAbi;
use mortise_plugin::{ByteSize, Text};

use super::{Knobs, Tuning};

/// An algorithm, with values for its knobs. Its text, such as `tuned:chain segment=8KiB`, is a `via`.
#[derive(Clone, Debug, StableAbi)]
#[repr(C)]
pub struct Choice {
    /// As `component:algorithm`.
    pub name: Text,
    pub tuning: Tuning,
    /// The knobs that the algorithm takes.
    pub knobs: Knobs,
}

mortise_plugin::plain!(Choice);

impl Choice {
    /// The knobs that are set, each with its name and its value as a rule has them.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let set = self.tuning.by_name().into_iter().filter(|(_, value)| *value > 0);
        set.map(|(name, value)| match name {
            "segment" => (name, ByteSize(value).to_string()),
            _ => (name, value.to_string()),
        })
    }
}

impl PartialEq for Choice {
    fn eq(&self, other: &Self) -> bool {
        *self.name == *other.name && self.tuning == other.tuning
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.settings().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}
