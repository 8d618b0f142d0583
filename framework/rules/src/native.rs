//! Our own format: TOML, with a list of rules under each operation's name.

use mortise_abi::coll::{Operation, Tuning};
use mortise_plugin::{Error, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::source::{Source, TOO_DEEP};
use crate::when::{FORMS, LEVELS};
use crate::{Entry, FORMAT_VERSION, Pick, Range, Rule, When, set_knob};

const KEYS: &[&str] = &[
    "use",
    "bytes",
    "bytes_per_rank",
    "ranks",
    "ranks_multiple_of",
    "nodes",
    "ranks_per_node",
    "level",
    "form",
    "segment",
    "fanout",
    "radix",
    "max_requests",
    "beat",
];

pub(crate) fn parse(source: &Source<'_>) -> Result<Vec<Entry>> {
    let table = DeTable::parse(source.text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        match error.message() {
            message if message.contains("recurs") => source.error(at, TOO_DEEP),
            message => source.error(at, message),
        }
    })?;
    check_version(source, table.get_ref())?;

    let mut entries = Vec::new();
    for (name, list) in table.get_ref().iter().filter(|(name, _)| name.get_ref() != "version") {
        let operation = source.operation(name.span().start, name.get_ref())?;
        let rules = match list.get_ref() {
            DeValue::Array(rules) => &rules[..],
            _ => std::slice::from_ref(list),
        };
        for written in rules {
            entries.push(Entry::Rule(rule(source, operation, written)?));
        }
    }
    Ok(entries)
}

fn check_version(source: &Source<'_>, table: &DeTable<'_>) -> Result<()> {
    let Some(value) = table.get("version") else {
        let remedy = format!("put `version = {FORMAT_VERSION}` before the rules");
        return Err(source.error(0, "it does not give its format's version").help(remedy));
    };
    let field = Field::new(source, "version", value)?;
    match field.count()? {
        FORMAT_VERSION => Ok(()),
        other => Err(source.error(
            field.at,
            format!("its format has version {other}, and this Mortise reads {FORMAT_VERSION}"),
        )),
    }
}

fn rule(source: &Source<'_>, operation: Operation, written: &Spanned<DeValue<'_>>) -> Result<Rule> {
    let at = written.span().start;
    let example = r#"a rule looks like { bytes = "..4KiB", use = "tuned:ring" }"#;
    let DeValue::Table(table) = written.get_ref() else {
        return Err(source.error(at, format!("`{operation}` must hold rules")).help(example));
    };
    let (mut when, mut tuning, mut choice) = (When::default(), Tuning::default(), None);
    for (key, value) in table {
        let field = Field::new(source, key.get_ref(), value)?;
        match field.key {
            "use" => choice = Some(field.choice()?),
            "bytes" => when.bytes = field.sizes()?,
            "bytes_per_rank" => when.bytes_per_rank = field.sizes()?,
            "ranks" => when.ranks = field.counts()?,
            "ranks_multiple_of" => when.ranks_multiple_of = field.factor()?,
            "nodes" => when.nodes = field.counts()?,
            "ranks_per_node" => when.ranks_per_node = field.counts()?,
            "level" => when.level = Some(field.one_of(LEVELS)?),
            "form" => when.form = Some(field.one_of(FORMS)?),
            "segment" | "fanout" | "radix" | "max_requests" => {
                set_knob(&mut tuning, field.key, &field.text)
                    .map_err(|why| source.error(field.at, why))?;
            }
            // What `--autotune` need not try again. It has no bearing on selection.
            "beat" => {}
            other => return Err(source.unknown(key.span().start, "key", other, KEYS)),
        }
    }
    let (component, algorithm) =
        choice.ok_or_else(|| source.error(at, "the rule has no `use`").help(example))?;
    let (demands, origin) = (tuning.knobs(), source.origin(at));
    Ok(Rule { operation, when, component, algorithm, tuning, demands, origin })
}

/// One `key = value`, where a number may stand with quotes or without.
struct Field<'a> {
    source: &'a Source<'a>,
    key: &'a str,
    text: String,
    at: usize,
}

impl<'a> Field<'a> {
    fn new(source: &'a Source<'a>, key: &'a str, value: &Spanned<DeValue<'_>>) -> Result<Self> {
        let at = value.span().start;
        let text = match value.get_ref() {
            DeValue::String(text) => text.trim().to_owned(),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
            _ => return Err(source.error(at, format!("`{key}` must be a whole number or text"))),
        };
        Ok(Self { source, key, text, at })
    }

    fn is_not(&self, expected: &str) -> Error {
        let Self { key, text, .. } = self;
        self.source.error(self.at, format!("`{key}` is `{text}`, which is not {expected}"))
    }

    fn count(&self) -> Result<u32> {
        self.text.parse().map_err(|_| self.is_not("a count"))
    }

    fn factor(&self) -> Result<u32> {
        self.text.parse().ok().filter(|factor| *factor != 0).ok_or_else(|| self.is_not("1 or more"))
    }

    fn counts(&self) -> Result<Range> {
        self.range(|word| word.parse().ok(), r#"write 4, "4..", "..8" or "4..=8""#)
    }

    fn sizes(&self) -> Result<Range> {
        let size = |word: &str| mortise_mca::parse_size(word).map(|size| size as u64);
        self.range(size, r#"write 8, "4KiB..", "..1MiB" or "4KiB..=1MiB""#)
    }

    fn range(&self, number: fn(&str) -> Option<u64>, help: &str) -> Result<Range> {
        match Range::parse(&self.text, number) {
            Some(range) if range.min <= range.max => Ok(range),
            Some(_) => Err(self.is_not("a range with anything in it").help(help)),
            None => Err(self.is_not("a number or a range").help(help)),
        }
    }

    fn one_of<T: Copy, const N: usize>(&self, values: [(&str, T); N]) -> Result<T> {
        let names = values.map(|(name, _)| name);
        let found = values.iter().find(|(name, _)| name.eq_ignore_ascii_case(&self.text));
        found
            .map(|(_, value)| *value)
            .ok_or_else(|| self.source.unknown(self.at, self.key, &self.text, &names))
    }

    fn choice(&self) -> Result<(Option<String>, Pick)> {
        let owner = self.source.owner.map(String::from);
        match (self.text.split_once(':'), Pick::parse(&self.text)) {
            _ if self.text == "next" => Ok((None, Pick::Any)),
            (Some((component, algorithm)), _) if !component.is_empty() => {
                Ok((Some(component.trim().to_owned()), Pick::parse(algorithm)))
            }
            (Some(_), _) | (None, Pick::Any) => Err(self.is_not("a `component:algorithm`")),
            (None, Pick::Name(_)) if owner.is_none() => Ok((Some(self.text.clone()), Pick::Any)),
            (None, algorithm) => Ok((owner, algorithm)),
        }
    }
}
