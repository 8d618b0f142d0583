//! Info objects.

use mortise_abi::Class;
use mortise_plugin::Result;

/// Keys with values, in the order in which they were first set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(Vec<(String, String)>);

impl Info {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    /// Sets or replaces the value of `key`.
    pub fn set(&mut self, key: &str, value: &str) {
        match self.0.iter_mut().find(|(known, _)| known == key) {
            Some((_, old)) => value.clone_into(old),
            None => self.0.push((key.to_owned(), value.to_owned())),
        }
    }

    /// Removes `key`, and says whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        self.0.extract_if(.., |(known, _)| known == key).count() > 0
    }

    /// The alignment that is asked of allocated memory; 1 if none is.
    pub fn minimum_alignment(&self) -> Result<usize> {
        const KEY: &str = "mpi_minimum_memory_alignment";
        let Some(text) = self.get(KEY) else { return Ok(1) };
        let asked = text.trim().parse().ok().filter(|asked: &usize| asked.is_power_of_two());
        asked.ok_or_else(|| {
            Class::INFO_VALUE.error(format!("{KEY} is {text}, but it must be a power of two"))
        })
    }

    /// The keys and values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}
