//! The rule file. A lesson is a rule with the key `beat`; other rules and comments are kept.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use mortise_sdk::coll::{Choice, Coll};
use mortise_sdk::{Error, Result};
use tempfile::NamedTempFile;
use toml::{Table, Value};

use crate::lesson::{CallKind, Lesson};

const HEADER: &str = "# `mpirun --autotune` adds rules here. Delete one to have it learnt again.";
const MAX_BYTES: u64 = 16 << 20;
/// The keys that say what a rule runs, in the order in which they follow its conditions.
const ACTIONS: [&str; 6] = ["use", "segment", "fanout", "radix", "max_requests", "beat"];

#[derive(Default)]
pub struct RuleFile {
    name: String,
    text: String,
    /// By operation.
    rules: BTreeMap<String, Vec<Table>>,
}

impl RuleFile {
    /// A file that is missing or empty has no rules.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let unusable =
            |cause: String| Error::other(format!("cannot read rules from {name}")).because(cause);
        let mut text = String::new();
        match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
            Ok(length) if length as u64 > MAX_BYTES => {
                return Err(unusable("it is larger than 16 MiB".into()));
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(unusable(cause.to_string()));
            }
            _ => {}
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let rules = parse(&text).map_err(|cause| {
            unusable(cause).help("name a rule file in Mortise's own format, or a new file")
        })?;
        Ok(Self { name, text, rules })
    }

    pub fn lesson(&self, kind: CallKind) -> Option<Lesson> {
        let rules = self.rules.get(kind.operation().name())?;
        rules.iter().find_map(|rule| lesson_in(rule, kind))
    }

    /// What its rules choose for a call that it has no lesson for.
    pub fn ruled(&self, cx: Coll<'_>) -> Result<Option<Choice>> {
        let mut rules = self.rules.get(cx.call().operation.name()).into_iter().flatten();
        match rules.any(|rule| !rule.contains_key("beat")) {
            true => cx.ruled(&self.text, &self.name),
            false => Ok(None),
        }
    }

    /// Puts a lesson before the other rules, which may be more general.
    fn learn(&mut self, kind: CallKind, lesson: &Lesson) {
        let rules = self.rules.entry(kind.operation().to_string()).or_default();
        let mut rule = conditions(kind);
        rule.insert("use".into(), lesson.name().into());
        for (knob, value) in lesson.choice.split(' ').filter_map(|word| word.split_once('=')) {
            rule.insert(knob.into(), value.parse().map_or(value.into(), Value::Integer));
        }
        rule.insert("beat".into(), Vec::from_iter(lesson.beat.clone()).join(" ").into());
        match rules.iter_mut().find(|rule| lesson_in(rule, kind).is_some()) {
            Some(old) => *old = rule,
            None => {
                rules.insert(rules.iter().take_while(|it| it.contains_key("beat")).count(), rule)
            }
        }
    }

    fn render(&self) -> String {
        let comments = self.text.lines().filter_map(|line| Some(&line[line.find('#')?..]));
        let comments = [HEADER].into_iter().chain(comments.filter(|line| *line != HEADER));
        let mut text =
            comments.map(|line| format!("{line}\n")).collect::<String>() + "version = 1\n";
        for (operation, rules) in &self.rules {
            text += &format!("\n{operation} = [\n");
            for rule in rules {
                let mut fields = Vec::from_iter(rule);
                fields.sort_by_key(|(key, _)| ACTIONS.iter().position(|action| action == key));
                let field = |(key, value): &(&String, &Value)| match value {
                    Value::String(text) => format!("{key} = {text:?}"),
                    number => format!("{key} = {}", plain(number)),
                };
                text += &format!(
                    "    {{ {} }},\n",
                    Vec::from_iter(fields.iter().map(field)).join(", ")
                );
            }
            text += "]\n";
        }
        text
    }
}

/// It checks only what is needed to write the rules again. The host checks what they say.
fn parse(text: &str) -> Result<BTreeMap<String, Vec<Table>>, String> {
    let mut file: Table = text.parse().map_err(|error: toml::de::Error| {
        let line =
            text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|it| *it == b'\n');
        format!("line {}: {}", line.count() + 1, error.message())
    })?;
    if !file.is_empty() && file.remove("version").is_none_or(|version| plain(&version) != "1") {
        return Err("it does not start with `version = 1`".into());
    }
    let is_plain = |value: &Value| value.is_str() || value.is_integer();
    let rules_of = |(operation, list): (String, Value)| {
        let rule = |rule: &Value| rule.as_table().filter(|it| it.values().all(is_plain)).cloned();
        let list = list.as_array().map_or(std::slice::from_ref(&list), Vec::as_slice);
        let rules: Option<Vec<_>> = list.iter().map(rule).collect();
        let rules =
            rules.ok_or_else(|| format!("`{operation}` holds something other than rules"))?;
        Ok((operation.to_lowercase(), rules))
    };
    file.into_iter().map(rules_of).collect()
}

/// A number or a text, without quotes.
fn plain(value: &Value) -> String {
    let number = || value.as_integer().unwrap_or_default().to_string();
    value.as_str().map_or_else(number, |text| text.trim().to_owned())
}

fn conditions(kind: CallKind) -> Table {
    let (ranks, nodes) = (i64::from(kind.ranks), i64::from(kind.nodes));
    let always: [(_, Value); 4] = [
        ("form", kind.form().into()),
        ("ranks", ranks.into()),
        ("nodes", nodes.into()),
        ("level", "global".into()),
    ];
    let bytes = kind.bytes_text().map(|bytes| ("bytes", bytes.into()));
    always.into_iter().chain(bytes).map(|(key, value)| (key.to_owned(), value)).collect()
}

/// What `rule` says, if it is the lesson for `kind`.
fn lesson_in(rule: &Table, kind: CallKind) -> Option<Lesson> {
    let beat = plain(rule.get("beat")?);
    let own = rule.iter().filter(|(key, _)| !ACTIONS.contains(&key.as_str()));
    if !own.eq(&conditions(kind)) {
        return None;
    }
    let knobs = ACTIONS[1..5].iter().filter_map(|knob| Some((knob, plain(rule.get(*knob)?))));
    let knobs: String =
        knobs.map(|(knob, value)| format!(" {knob}={}", value.replace(' ', ""))).collect();
    let beat = beat.split_whitespace().map(String::from).collect();
    Some(Lesson { choice: plain(rule.get("use")?) + &knobs, beat })
}

/// Fails at the start of a job if [`update`] would at its end.
pub fn check_writable(path: &Path) -> Result<()> {
    let checked = match fs::metadata(path) {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(_) => open(path).and_then(|_| draft(&path.canonicalize()?)).map(drop),
        Err(_) => std::path::absolute(path).and_then(|path| draft(&path)).map(drop),
    };
    checked.map_err(|cause| unwritable(path, cause))
}

/// Adds lessons to what the file holds by now. A reader sees the old file or the new one.
pub fn update(path: &Path, lessons: &[(CallKind, &Lesson)]) -> Result<()> {
    let locked = lock(path).map_err(|cause| unwritable(path, cause))?;
    let mut file = RuleFile::read(path)?;
    for &(kind, lesson) in lessons {
        // Another job may have come further meanwhile.
        if file.lesson(kind).is_none_or(|theirs| theirs.weight() <= lesson.weight()) {
            file.learn(kind, lesson);
        }
    }
    let replace = || {
        let target = path.canonicalize()?;
        let mut draft = draft(&target)?;
        draft.write_all(file.render().as_bytes())?;
        draft.as_file().set_permissions(locked.metadata()?.permissions())?;
        draft.as_file().sync_all()?;
        draft.persist(target).map(drop).map_err(io::Error::from)
    };
    replace().map_err(|cause| unwritable(path, cause))
}

fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

/// Waits until no other job is replacing the file.
fn lock(path: &Path) -> io::Result<File> {
    loop {
        let file = open(path)?;
        match file.lock() {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            // Without locks, jobs that end together can lose each other's lessons, but not the file.
            Err(_) => return Ok(file),
            Ok(()) if file.metadata()?.ino() == fs::metadata(path)?.ino() => return Ok(file),
            Ok(()) => {}
        }
    }
}

fn draft(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    folder.metadata()?;
    NamedTempFile::with_prefix_in(".mortise-", folder)
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::other(format!("cannot write {}", path.display())).because(cause)
}
