//! The command line. `clap` cannot read it: long options take one dash or two, and `:` starts a
//! new program with options of its own.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use mortise_link::InitialErrhandler;
use mortise_link::env::INITIAL_ERRHANDLER;

use super::policy::cpu_list;
use super::{
    App, BindTo, Edit, Files, MapBy, Mapper, Options, PlacementOptions, Stdin, Tag, hydra,
    unsupported,
};
use crate::error::{Error, Result};
use crate::parameters::DAEMON_WRAPPER;
use crate::ranges::{List, MAX_ITEMS};
use crate::sys::signals;
use crate::{Level, text};

type Handler = fn(&mut Options, &mut Words) -> Result<()>;

pub(super) type Table = &'static [(&'static [&'static str], Handler)];

/// Far more than any job needs, and few enough to compare each with all.
const MAX_SETTINGS: usize = 10_000;

/// Of all parts together. One short line of an app file can export a whole environment, and
/// inherits what the command line says.
const MAX_PART_BYTES: usize = 256 << 20;

/// A caller's own options: it gets a name without dashes, and says whether it knew it.
type Extra<'a> = &'a mut dyn FnMut(&str, &mut Words) -> Result<bool>;

pub(super) fn set<T>(field: &mut T, value: impl Into<T>) -> Result<()> {
    *field = value.into();
    Ok(())
}

/// Open MPI's, and our own.
const OPTIONS: Table = &[
    (&["n", "np", "c"], |o, w| set(&mut o.app().ranks, w.count()?)),
    (&["N", "npernode"], |o, w| set(&mut o.app().ranks_per_node, w.count()?)),
    (&["H", "host"], |o, w| w.list().map(|hosts| o.app().hosts.extend(hosts))),
    (&["hostfile", "machinefile"], |o, w| set(&mut o.app().hostfile, w.path()?)),
    (&["default-hostfile"], |o, w| set(&mut o.default_hostfile, w.path()?)),
    (&["max-vm-size"], |o, w| set(&mut o.max_nodes, w.count()?)),
    (&["path"], |o, w| set(&mut o.app().search_path, w.value()?)),
    (&["preload-binary"], |o, _| set(&mut o.app().preload_binary, true)),
    // Open MPI's has no value. Intel MPI's says who reads standard input.
    (&["s"], |o, w| match w.rest.front().and_then(|next| readers(next.to_str()?).ok()) {
        Some(readers) => w.value().and_then(|_| set(&mut o.stdin, readers)),
        None => set(&mut o.app().preload_binary, true),
    }),
    (&["preload-files"], |o, w| {
        w.items().map(|it| o.preload_files.extend(it.into_iter().map(PathBuf::from)))
    }),
    (&["wdir", "wd"], |o, w| set(&mut o.app().wdir, w.path()?)),
    (&["x"], |o, w| o.export(&w.value()?)),
    (&["prepend-env"], |o, w| extension(w, true).map(|edit| o.edits().push(edit))),
    (&["append-env"], |o, w| extension(w, false).map(|edit| o.edits().push(edit))),
    (&["unset-env"], |o, w| w.value().map(|name| o.edits().push(Edit::Unset(name)))),
    (&["fwd-environment"], |o, w| {
        let flag = w.attached.take().map_or(Some(true), |it| mortise_mca::parse_bool(it.to_str()?));
        let invalid = || Error::usage("`--fwd-environment` must be true or false");
        set(&mut o.forward_environment, flag.ok_or_else(invalid)?)
    }),
    (&["initial-errhandler"], |o, w| {
        let handler = InitialErrhandler::parse("--initial-errhandler", &w.text()?);
        let name = handler.map_err(Error::usage)?.name();
        o.export(format!("{INITIAL_ERRHANDLER}={name}").as_ref())
    }),
    (&["mca", "gmca", "omca", "gomca", "prtemca", "pmixmca"], |o, w| {
        o.add_mca(&w.text()?, w.text()?)
    }),
    (&["tune", "am", "amca"], |o, w| {
        w.items().map(|files| o.tune.extend(files.into_iter().map(PathBuf::from)))
    }),
    (&["autotune"], |o, w| {
        // Ranks may have other working directories.
        let invalid = |cause| Error::usage("`--autotune` needs a file").because(cause);
        let file = std::path::absolute(w.path()?).map_err(invalid)?;
        o.add_mca("addon_autotune_file", file.to_string_lossy().into_owned())
    }),
    (&["plugin"], |o, w| w.path().map(|file| o.plugins.push(file))),
    (&["abi"], |o, w| o.export(&crate::daemon::takeover::AbiChoice::assignment(&w.text()?)?)),
    (&["explain", "display-comm", "display-comm-finalize"], |o, _| set(&mut o.explain, true)),
    (&["virtual-nodes"], |o, w| set(&mut o.virtual_nodes, w.count()?)),
    (&["synthetic-topology"], |o, w| {
        let invalid = |cause| {
            Error::usage("cannot understand `--synthetic-topology`")
                .because(cause)
                .help("write it as in 'package:2 numa:2 core:8 pu:2'")
        };
        set(&mut o.synthetic_topology, Some(w.text()?.parse().map_err(invalid)?))
    }),
    (&["map-by", "mapby"], |o, w| o.map_by(MapBy::from_os_str(&w.value()?)?)),
    (&["rank-by", "rankby"], |o, w| set(&mut o.placement().rank_by, Some(w.text()?.parse()?))),
    (&["bind-to", "bindto"], |o, w| set(&mut o.placement().bind_to, Some(w.text()?.parse()?))),
    (&["rankfile", "rf"], |o, w| {
        o.map_by(MapBy { file: Some(w.path()?), ..MapBy::by(Mapper::Rankfile) })
    }),
    (&["cpu-list", "cpu-set"], |o, w| {
        set(&mut o.placement().map_by.cpu_list, cpu_list(&w.text()?)?)
    }),
    (&["cpus-per-proc", "cpus-per-rank"], |o, w| {
        set(&mut o.placement().map_by.cpus_per_rank, w.count()?)
    }),
    (&["bynode"], |o, _| o.map_by(MapBy::by(Mapper::Node))),
    (&["byslot"], |o, _| o.map_by(MapBy::by(Mapper::Slot))),
    (&["bycore"], |o, _| o.map_by(MapBy::by(Mapper::Object(Level::Core)))),
    (&["bysocket"], |o, _| o.map_by(MapBy::by(Mapper::Object(Level::Package)))),
    (&["pernode"], |o, _| set(&mut o.app().ranks_per_node, 1)),
    (&["npersocket"], |o, w| o.map_by(MapBy::by(Mapper::PerObject(w.count()?, Level::Package)))),
    (&["ppr"], |o, w| o.map_by(format!("ppr:{}", w.text()?).parse()?)),
    (&["bind-to-core"], |o, _| set(&mut o.placement().bind_to, BindTo::to(Level::Core))),
    (&["bind-to-socket"], |o, _| set(&mut o.placement().bind_to, BindTo::to(Level::Package))),
    (&["nolocal"], |o, _| set(&mut o.placement().map_by.no_local, true)),
    (&["nooversubscribe"], |o, _| set(&mut o.placement().map_by.oversubscribe, false)),
    (&["oversubscribe"], |o, _| set(&mut o.oversubscribe, true)),
    (&["use-hwthread-cpus"], |o, _| set(&mut o.use_hwthreads, true)),
    (&["report-bindings"], |o, _| set(&mut o.report_bindings, true)),
    (&["display"], |o, w| o.read_display(&w.text()?)),
    (&["display-map", "display-devel-map"], |o, _| set(&mut o.display.map, true)),
    (&["display-allocation", "display-devel-allocation"], |o, _| {
        set(&mut o.display.allocation, true)
    }),
    (&["display-topo"], |o, w| {
        // Open MPI 5 takes a list of hosts, and Open MPI 4 no value. All hosts are shown.
        w.attached = None;
        set(&mut o.display.topology, true)
    }),
    (&["do-not-launch"], |o, _| set(&mut o.do_not_launch, true)),
    (&["report-pid"], |o, w| set(&mut o.report_pid, w.path()?)),
    (&["output-proctable"], |o, w| {
        set(&mut o.report_processes, PathBuf::from(w.attached.take().unwrap_or("-".into())))
    }),
    (&["launch-agent"], |o, w| o.add_mca(DAEMON_WRAPPER.name, w.text()?)),
    (&["prefix"], |o, w| set(&mut o.prefix, w.path()?)),
    (&["noprefix"], |o, _| set(&mut o.no_prefix, true)),
    (&["output"], |o, w| o.output.apply(&w.value()?)),
    (&["tag-output"], |o, _| set(&mut o.output.tag, Tag::Rank)),
    (&["timestamp-output"], |o, _| set(&mut o.output.timestamp, true)),
    (&["merge-stderr-to-stdout"], |o, _| set(&mut o.output.merge_stderr, true)),
    (&["xml"], |o, _| set(&mut o.output.xml, true)),
    (&["output-filename", "output-directory"], |o, w| {
        set(&mut o.output.files, Files::Folder(w.path()?))
    }),
    (&["stdin"], |o, w| set(&mut o.stdin, readers(&w.text()?)?)),
    (&["runtime-options", "rtos"], |o, w| o.read_runtime_options(&w.text()?)),
    (&["spawn-timeout"], |o, w| o.set_launch_timeout("--spawn-timeout", &w.text()?)),
    (&["timeout"], |o, w| set(&mut o.timeout, seconds("--timeout", &w.text()?)?)),
    (&["report-state-on-timeout"], |o, _| set(&mut o.report_state, true)),
    (&["get-stack-traces"], |o, _| set(&mut o.stack_traces, true)),
    (&["forward-signals"], |o, w| set(&mut o.forward_signals, signal_list(&w.list()?.join(","))?)),
    // Mortise does what these ask, or what one of their values does, anyway.
    (
        &["allow-run-as-root", "hetero-nodes", "disable-recovery", "do-not-resolve", "q", "quiet"],
        |_, _| Ok(()),
    ),
    (&["personality"], |o, w| {
        w.unless(&["ompi", "ompi5"], |typed| {
            o.without_effect(typed, "mpirun takes Open MPI's and Hydra's options alike");
            Ok(())
        })
    }),
    (&["stream-buffering"], |o, w| {
        w.unless(&["1"], |typed| {
            o.without_effect(
                typed,
                "output is buffered by line; start the program through `stdbuf`",
            );
            Ok(())
        })
    }),
    (&["with-ft"], |o, w| {
        w.unless(&["no", "false"], |typed| o.unsupported("enable-recovery", typed))
    }),
    (&["max-restarts"], |o, w| w.unless(&["0"], |typed| o.unsupported("enable-recovery", typed))),
    (&["h", "help"], |o, _| set(&mut o.help, true)),
    (&["V", "version"], |o, _| set(&mut o.version, true)),
];

const APP_FILE: [&str; 2] = ["app", "configfile"];

/// The name of every option that does something, without dashes.
pub fn names() -> impl Iterator<Item = &'static str> {
    OPTIONS
        .iter()
        .chain(hydra::OPTIONS)
        .flat_map(|(names, _)| names.iter().copied())
        .chain(APP_FILE)
}

/// Whether `mpirun` knows the option `name`, if only to say that it has no meaning here.
pub fn is_option(name: &str) -> bool {
    names().any(|known| known == name) || unsupported::is_listed(name)
}

/// Open MPI takes any start of a long option that fits no other.
fn handler(name: &str) -> Option<Handler> {
    let exact = OPTIONS.iter().chain(hydra::OPTIONS).find(|(names, _)| names.contains(&name));
    let mut begun = OPTIONS.iter().filter(|(names, _)| names.iter().any(|it| it.starts_with(name)));
    let only = begun.next().filter(|_| name.len() > 3 && begun.next().is_none());
    exact.or(only).map(|(_, handler)| *handler)
}

/// The rest of a command line, from which an option takes its values.
pub struct Words {
    rest: VecDeque<OsString>,
    /// The option being read, as it was typed.
    option: String,
    /// The value in `--name=value`.
    attached: Option<OsString>,
    in_app_file: bool,
}

impl Words {
    fn new(words: impl IntoIterator<Item = impl Into<OsString>>, in_app_file: bool) -> Self {
        let rest = words.into_iter().map(Into::into).collect();
        Self { rest, option: String::new(), attached: None, in_app_file }
    }

    /// The option being read, as it was typed.
    pub(super) fn option(&self) -> &str {
        &self.option
    }

    /// Takes a value, and unless it is `usual` gives it to `object`, after its option.
    fn unless(&mut self, usual: &[&str], object: impl FnOnce(&str) -> Result<()>) -> Result<()> {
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
    fn next_option(&mut self) -> Option<String> {
        let word = self.rest.pop_front_if(|word| word.as_bytes().starts_with(b"-"))?;
        let (option, attached) = split_assignment(&word);
        self.option = option.to_string_lossy().into_owned();
        self.attached = attached.map(OsString::from);
        (word != "--").then(|| self.option.trim_start_matches('-').to_owned())
    }
}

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
    fn placement(&mut self) -> &mut PlacementOptions {
        if self.apps.len() > 1 { &mut self.app().placement } else { &mut self.placement }
    }

    fn edits(&mut self) -> &mut Vec<Edit> {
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

    fn export(&mut self, item: &OsStr) -> Result<()> {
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
fn extension(words: &mut Words, at_front: bool) -> Result<Edit> {
    let target = words.text()?;
    let parts = target.strip_suffix(']').and_then(|rest| rest.split_once('['));
    let (name, separator) = parts.unwrap_or((&target, ":"));
    if name.is_empty() || name.contains('=') {
        return Err(Error::usage(format!("`{target}` names no variable"))
            .help(format!("write `{} 'PATH[:]' /some/folder`", words.option)));
    }
    Ok(Edit::Extend {
        name: name.into(),
        separator: separator.into(),
        value: words.value()?,
        at_front,
    })
}

fn readers(text: &str) -> Result<Stdin> {
    match text {
        "none" => Ok(Stdin::Nobody),
        "all" => Ok(Stdin::All),
        ranks => List::parse(ranks, MAX_ITEMS).map(Stdin::Ranks).ok_or_else(|| {
            Error::usage(format!(
                "`--stdin` must be ranks such as 0,2-3, all or none, not `{ranks}`"
            ))
        }),
    }
}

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
    let distances = names().map(|known| (strsim::damerau_levenshtein(known, name), known));
    match distances.min().filter(|(distance, _)| *distance <= name.len() / 3) {
        Some((_, nearest)) => error.help(format!("did you mean `--{nearest}`?")),
        None => error.help("`mpirun --help` lists the options"),
    }
}
