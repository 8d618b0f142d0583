//! The words of a command line, as its options take them.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::parse::split_assignment;
use crate::error::{Error, Result};
use crate::text;

/// The rest of a command line, from which an option takes its values.
pub struct Words {
    pub(super) rest: VecDeque<OsString>,
    /// The option being read, as it was typed.
    pub(super) option: String,
    /// The value in `--name=value`.
    pub(super) attached: Option<OsString>,
    pub(super) in_app_file: bool,
}

impl Words {
    pub(super) fn new(
        words: impl IntoIterator<Item = impl Into<OsString>>,
        in_app_file: bool,
    ) -> Self {
        let rest = words.into_iter().map(Into::into).collect();
        Self { rest, option: String::new(), attached: None, in_app_file }
    }

    /// The option being read, as it was typed.
    pub(super) fn option(&self) -> &str {
        &self.option
    }

    /// Takes a value, and unless it is `usual` gives it to `object`, after its option.
    pub(super) fn unless(
        &mut self,
        usual: &[&str],
        object: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        let value = self.text()?;
        if usual.contains(&&*value) { Ok(()) } else { object(&format!("{} {value}", self.option)) }
    }

    pub fn value(&mut self) -> Result<OsString> {
        (self.attached.take().or_else(|| self.rest.pop_front()))
            .ok_or_else(|| Error::usage(format!("`{}` lacks a value", self.option)))
    }

    pub fn text(&mut self) -> Result<String> {
        self.value().and_then(|value| self.utf8(value))
    }

    fn utf8(&self, value: OsString) -> Result<String> {
        let invalid = |option| Error::usage(format!("the value of `{option}` is not UTF-8"));
        value.into_string().map_err(|_| invalid(&self.option))
    }

    pub fn path(&mut self) -> Result<PathBuf> {
        self.value().map(PathBuf::from)
    }

    /// A number from 1 up.
    pub fn count(&mut self) -> Result<usize> {
        let value = self.text()?;
        text::count(&format!("`{}`", self.option), &value, 1)
    }

    pub(super) fn list(&mut self) -> Result<Vec<String>> {
        self.items()?.into_iter().map(|item| self.utf8(item)).collect()
    }

    pub(super) fn items(&mut self) -> Result<Vec<OsString>> {
        let value = self.value()?;
        let items = value.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        let items = items.filter(|item| !item.is_empty()).map(OsStr::from_bytes);
        Some(items.map(OsString::from).collect::<Vec<_>>())
            .filter(|items| !items.is_empty())
            .ok_or_else(|| Error::usage(format!("`{}` has an empty list", self.option)))
    }

    /// Moves to the next option and gives its name; `None` where the program begins.
    pub(super) fn next_option(&mut self) -> Option<String> {
        let word = self.rest.pop_front_if(|word| word.as_bytes().starts_with(b"-"))?;
        let (option, attached) = split_assignment(&word);
        self.option = option.to_string_lossy().into_owned();
        self.attached = attached.map(OsString::from);
        (word != "--").then(|| self.option.trim_start_matches('-').to_owned())
    }
}
