//! Info objects.

use std::cell::RefCell;
use std::collections::BTreeSet;

use mortise_abi::Class;
use mortise_mca::{Mca, Overrides};
use mortise_plugin::Result;

use crate::objects::ordered_map::OrderedMap;

pub(crate) const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

/// How errors and `explain` name the origin of a setting that a hint gave.
const ORIGIN: &str = "an info key";

/// Whether a hint could set a parameter.
pub(crate) fn sets_parameter(mca: &Mca, key: &str, value: &str) -> bool {
    !mca.overrides([(key, value)], ORIGIN).is_empty()
}

/// Bytes as a hint. What is not UTF-8 reads as a word that no hint takes.
fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or("\u{fffd}")
}

/// Keys with values, in the order in which they were first set. Both are any bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(OrderedMap);

impl Info {
    /// The value of `key`, as text.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.get_bytes(key.as_bytes()).map(text)
    }

    /// The value of `key`, as it was set.
    pub fn get_bytes(&self, key: &[u8]) -> Option<&[u8]> {
        self.0.get(key)
    }

    /// Sets or replaces the value of `key`.
    pub fn set(&mut self, key: &str, value: &str) {
        self.set_bytes(key.as_bytes(), value.as_bytes());
    }

    /// Likewise, for any bytes.
    pub fn set_bytes(&mut self, key: &[u8], value: &[u8]) {
        self.0.insert(key, value);
    }

    /// Removes `key`, and says whether it was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        self.0.remove(key)
    }

    /// How many keys are set.
    pub fn key_count(&self) -> usize {
        self.0.len()
    }

    /// The key with `n` others before it.
    pub fn nth_key(&self, n: usize) -> Option<&[u8]> {
        self.0.nth_key(n)
    }

    /// The alignment that is asked of allocated memory; 1 if none is.
    pub fn minimum_alignment(&self) -> Result<usize> {
        let Some(text) = self.get(ALIGNMENT) else { return Ok(1) };
        let asked = text.trim().parse().ok().filter(|asked: &usize| asked.is_power_of_two());
        asked.ok_or_else(|| {
            Class::INFO_VALUE.error(format!("{ALIGNMENT} is {text}, but it must be a power of two"))
        })
    }

    /// Those of these hints that could set a parameter.
    pub(crate) fn overrides(&self, mca: &Mca) -> Overrides {
        mca.overrides(self.iter(), ORIGIN)
    }

    /// What an object reports of these hints: the `standard` ones or their defaults, those that
    /// set a parameter, and those that it has `used`. The standard has it leave out what it ignored.
    pub(crate) fn in_force(
        &self,
        mca: &Mca,
        standard: &[(&str, &str)],
        used: impl Fn(&str) -> bool,
    ) -> Self {
        let mut info = Self::default();
        for (key, default) in standard {
            info.set(key, self.get(key).unwrap_or(default));
        }
        for (key, value) in self.entries() {
            if used(text(key)) || sets_parameter(mca, text(key), text(value)) {
                info.set_bytes(key, value);
            }
        }
        info.set_memory_kinds();
        info
    }

    /// States the kinds of memory that buffers may lie in.
    pub fn set_memory_kinds(&mut self) {
        self.set("mpi_memory_alloc_kinds", "mpi,system");
    }

    /// The keys and values, as text.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries().map(|(key, value)| (text(key), text(value)))
    }

    /// The keys and values, as they were set.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter()
    }
}

/// The hints of a window or a file, and which of them something has asked for.
pub(crate) struct Hints {
    pub given: RefCell<Info>,
    used: RefCell<BTreeSet<String>>,
}

impl Hints {
    pub fn new(given: &Info) -> Self {
        Self { given: given.clone().into(), used: RefCell::default() }
    }

    /// The value of `key`, for something that will act on it. The standard has spaces around
    /// a value ignored.
    pub fn consult(&self, key: &str) -> Option<String> {
        if !self.used.borrow().contains(key) {
            self.used.borrow_mut().insert(key.to_owned());
        }
        self.given.borrow().get(key).map(|value| value.trim().to_owned())
    }

    /// Sets a value that is in force.
    pub fn report(&self, key: &str, value: &(impl AsRef<[u8]> + ?Sized)) {
        self.given.borrow_mut().set_bytes(key.as_bytes(), value.as_ref());
        self.used.borrow_mut().insert(key.to_owned());
    }

    /// See [`Info::in_force`].
    pub fn in_force(&self, mca: &Mca, standard: &[(&str, &str)]) -> Info {
        self.given.borrow().in_force(mca, standard, |key| self.used.borrow().contains(key))
    }
}
