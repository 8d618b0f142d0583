//! The command line. `clap` cannot read it: long options take one dash or two, and `:` starts a
//! new program with options of its own.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use super::table::{APP_FILE, handler, names};
use super::{App, Edit, MapBy, Options, PlacementOptions, Words, unsupported};
use crate::error::{Error, Result};
use crate::sys::signals;
use crate::text;

/// Far more than any job needs, and few enough to compare each with all.
const MAX_SETTINGS: usize = 10_000;

/// Of all parts together. One short line of an app file can export a whole environment, and
/// inherits what the command line says.
const MAX_PART_BYTES: usize = 256 << 20;

/// A caller's own options: it gets a name without dashes, and says whether it knew it.
type Extra<'a> = &'a mut dyn FnMut(&str, &mut Words) -> Result<bool>;

impl Options {
    /// Reads `mpirun`'s arguments. The program may be missing.
    pub fn parse(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self> {
        Self::parse_with(arguments, |_, _| Ok(false))
    }

    /// As [`Self::parse`], for a command with further options. `extra` sees each option's name
    /// first, without dashes, takes its values from the `Words`, and says whether it knew it.
    pub fn parse_with(
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
        mut extra: impl FnMut(&str, &mut Words) -> Result<bool>,
    ) -> Result<Self> {
        let mut options = Self::default();
        options.read_parts(Words::new(arguments, false), &mut extra)?;
        Ok(options)
    }

    /// The time limit from `--timeout` or `MPIEXEC_TIMEOUT`.
    pub fn time_limit(&self) -> Result<Option<Duration>> {
        let limit = match (self.timeout, std::env::var("MPIEXEC_TIMEOUT")) {
            (None, Ok(text)) if !text.is_empty() => Some(seconds("MPIEXEC_TIMEOUT", &text)?),
            (limit, _) => limit,
        };
        Ok(limit.filter(|limit| !limit.is_zero()))
    }

    fn read_parts(&mut self, mut words: Words, extra: Extra<'_>) -> Result<()> {
        loop {
            self.apps.push(App::default());
            let app_file = self.read_options(&mut words, extra)?;
            if let Some(path) = app_file {
                return self.read_app_file(&path, &words, extra);
            }
            while let Some(word) = words.rest.pop_front_if(|word| word != ":") {
                self.app().command.push(word);
            }
            if words.rest.pop_front().is_none() {
                return Ok(());
            }
        }
    }

    /// Reads up to the program, and gives the file named by `--app`.
    fn read_options(&mut self, words: &mut Words, extra: Extra<'_>) -> Result<Option<PathBuf>> {
        let mut app_file = None;
        while let Some(name) = words.next_option() {
            match name.as_str() {
                name if APP_FILE.contains(&name) => app_file = Some(words.path()?),
                name if extra(name, words)? => {}
                name if unsupported::is_listed(name) => self.read_unsupported(name, words)?,
                name => {
                    handler(name).ok_or_else(|| unknown_option(&words.option, name))?(self, words)?
                }
            }
            if words.attached.is_some() {
                return Err(Error::usage(format!("`{}` takes no value", words.option)));
            }
        }
        Ok(app_file)
    }

    fn read_app_file(&mut self, path: &std::path::Path, rest: &Words, extra: Extra) -> Result<()> {
        if rest.in_app_file || !rest.rest.is_empty() || self.apps.len() > 1 {
            return Err(Error::usage("`--app` cannot be combined with a program or be nested"));
        }
        // What the command line says of a program is the default for each line.
        let mut common = self.apps.pop().unwrap_or_default();
        let (mut joined, mut bytes) = (Vec::new(), 0);
        text::read_lines("app file", path, |line| {
            joined.extend(line);
            if joined.pop_if(|byte| *byte == b'\\').is_some() {
                joined.push(b' ');
                return Ok(());
            }
            let words = shlex::bytes::split(&std::mem::take(&mut joined))
                .ok_or_else(|| Error::usage("a quote is not closed"))?;
            let first = self.apps.len();
            self.read_parts(Words::new(words.iter().map(|it| OsStr::from_bytes(it)), true), extra)?;
            for app in &self.apps[first..] {
                bytes +=
                    app.size() + common.size() + self.edits.iter().map(Edit::size).sum::<usize>();
            }
            if bytes > MAX_PART_BYTES {
                return Err(Error::usage("the parts' variables and hosts take more than 256 MiB"));
            }
            // As under Intel MPI, a first line without a program is for all parts.
            if let Some(mut line) = self.apps.pop_if(|app| first == 0 && app.command.is_empty()) {
                self.exports.append(&mut line.exports);
                line.inherit(&common);
                common = line;
            }
            Ok(())
        })?;
        if !joined.is_empty() || self.apps.is_empty() {
            return Err(Error::usage(format!("app file `{}` ends too early", path.display())));
        }
        self.exports.append(&mut common.exports);
        self.apps.iter_mut().for_each(|app| app.inherit(&common));
        Ok(())
    }

    /// What the first part says holds for all, unless they say otherwise.
    pub(super) fn placement(&mut self) -> &mut PlacementOptions {
        if self.apps.len() > 1 { &mut self.app().placement } else { &mut self.placement }
    }

    pub(super) fn edits(&mut self) -> &mut Vec<Edit> {
        if self.apps.len() > 1 { &mut self.app().edits } else { &mut self.edits }
    }

    pub(super) fn map_by(&mut self, map: MapBy) -> Result<()> {
        let earlier = &mut self.placement().map_by;
        *earlier = map.or(earlier.clone());
        Ok(())
    }

    /// The part being read.
    pub(super) fn app(&mut self) -> &mut App {
        self.apps.last_mut().expect("a part is pushed before its options are read")
    }

    pub(super) fn export(&mut self, item: &OsStr) -> Result<()> {
        let exported = exported(item)?;
        let list = if self.apps.len() > 1 { &mut self.app().exports } else { &mut self.exports };
        list.extend(exported);
        Ok(())
    }

    pub(super) fn add_mca(&mut self, name: &str, value: String) -> Result<()> {
        let legal = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if name.is_empty() || name.starts_with('-') || !name.chars().all(legal) {
            return Err(Error::usage(format!("`{name}` is not a parameter's name"))
                .help("write `--mca NAME VALUE`, as two words"));
        }
        match self.mca.iter().find(|(earlier, _)| earlier == name) {
            Some((_, earlier)) if *earlier != value => Err(Error::usage(format!(
                "`--mca {name}` is given twice, as `{earlier}` and as `{value}`"
            ))),
            Some(_) => Ok(()),
            None if self.mca.len() == MAX_SETTINGS => {
                Err(Error::usage(format!("`--mca` is given more than {MAX_SETTINGS} times")))
            }
            None => {
                self.mca.push((name.into(), value));
                Ok(())
            }
        }
    }
}

impl Edit {
    fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Unset(name) => name.len(),
                Self::Extend { name, separator, value, .. } => {
                    name.len() + separator.len() + value.len()
                }
            }
    }
}

impl App {
    /// Bytes of what may be long.
    fn size(&self) -> usize {
        let exports = self.exports.iter().flat_map(|(name, value)| [name.len(), value.len()]);
        let paths =
            [&self.hostfile, &self.wdir].into_iter().flatten().map(|it| it.as_os_str().len());
        let texts = exports.chain(paths).chain(self.hosts.iter().map(String::len));
        let texts = texts.chain(self.search_path.iter().map(|it| it.len()));
        texts.map(|length| length + size_of::<String>()).sum()
    }

    fn inherit(&mut self, common: &Self) {
        self.ranks = self.ranks.or(common.ranks);
        self.ranks_per_node = self.ranks_per_node.or(common.ranks_per_node);
        self.hostfile = self.hostfile.take().or_else(|| common.hostfile.clone());
        self.wdir = self.wdir.take().or_else(|| common.wdir.clone());
        self.search_path = self.search_path.take().or_else(|| common.search_path.clone());
        self.preload_binary |= common.preload_binary;
        if self.hosts.is_empty() {
            self.hosts.clone_from(&common.hosts);
        }
    }
}

/// `NAME[SEPARATOR] VALUE`
pub(super) fn signal_list(list: &str) -> Result<Vec<i32>> {
    list.split(',')
        .map(str::trim)
        .filter(|name| *name != "none")
        .map(signals::forwardable)
        .collect()
}

/// What `-x item` exports: `NAME=value`, or the present value of `NAME` or of each `PREFIX*`.
pub fn exported(item: &OsStr) -> Result<Vec<(OsString, OsString)>> {
    let (name, value) = split_assignment(item);
    if name.is_empty() {
        return Err(Error::usage(format!("`-x {}` names no variable", item.display())));
    }
    if let Some(value) = value {
        return Ok(vec![(name.into(), value.into())]);
    }
    let fits = |other: &OsStr| match name.as_bytes().strip_suffix(b"*") {
        Some(prefix) => other.as_bytes().starts_with(prefix),
        None => other == name,
    };
    Ok(std::env::vars_os().filter(|(other, _)| fits(other)).collect())
}

pub(super) fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// Also `[[DAYS:]HOURS:]MINUTES:SECONDS`.
pub(super) fn seconds(source: &str, text: &str) -> Result<Duration> {
    let clock = || {
        let mut units = [1, 60, 3600, 86_400].into_iter();
        let parts =
            text.rsplit(':').map(|part| Some(u64::from(part.parse::<u16>().ok()?) * units.next()?));
        parts.sum::<Option<_>>().map(Duration::from_secs)
    };
    (mortise_mca::parse_duration(text).or_else(clock))
        .ok_or_else(|| Error::usage(format!("`{source}` must be in seconds, not `{text}`")))
}

fn unknown_option(typed: &str, name: &str) -> Error {
    let error = Error::usage(format!("unknown option `{typed}`"));
    // Any letter is near every other.
    match mortise_mca::nearest(name, names()).filter(|_| name.len() > 2) {
        Some(nearest) => error.help(format!("did you mean `--{nearest}`?")),
        None => error.help("`mpirun --help` lists the options"),
    }
}
