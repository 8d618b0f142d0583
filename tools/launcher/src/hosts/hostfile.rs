//! The lines of a hostfile and the items of `--host`.

use std::net::Ipv6Addr;
use std::path::Path;

use crate::error::{Error, Result};
use crate::text;

/// One line or item. A host may have several.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HostEntry {
    /// A name or an address, maybe after `user@`.
    pub name: String,
    pub slots: Option<usize>,
    pub max_slots: Option<usize>,
}

pub fn read(path: &Path) -> Result<Vec<HostEntry>> {
    text::read_records("hostfile", path, parse)
}

/// Reads `host[:N] [slots=N] [max_slots=M]`.
pub fn parse(line: &str) -> Result<HostEntry> {
    let words = text::words(line);
    let (name, slots) = split_slots(words.first().map_or("", String::as_str));
    let mut entry = HostEntry { name: checked_name(name)?, ..HostEntry::default() };
    entry.slots = slots.map(|slots| text::count("the slots after `:`", slots, 0)).transpose()?;
    for word in words.iter().skip(1) {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let field = match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => &mut entry.slots,
            "max_slots" | "max-slots" => &mut entry.max_slots,
            _ => {
                return Err(Error::usage(format!("unexpected `{word}` after host `{name}`"))
                    .help("write `host [slots=N] [max_slots=M]`, one host to a line"));
            }
        };
        if field.replace(text::count(&format!("`{key}`"), value, 0)?).is_some() {
            return Err(Error::usage(format!("`{key}` is given twice for host `{name}`")));
        }
    }
    if entry.max_slots.is_some_and(|most| entry.slots > Some(most)) {
        return Err(Error::usage(format!("host `{name}` has more `slots` than `max_slots`")));
    }
    Ok(entry)
}

/// Splits `host:4` and `[::1]:4`, but not `::1`.
fn split_slots(word: &str) -> (&str, Option<&str>) {
    let (name, slots) = match word.rsplit_once(':') {
        Some((name, slots)) if name.ends_with(']') || !name.contains(':') => (name, Some(slots)),
        _ => (word, None),
    };
    (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), slots)
}

/// A name goes on ssh's command line, where it must not pass for an option.
pub fn checked_name(name: &str) -> Result<String> {
    let legal = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let plain = |part: &str| !part.is_empty() && !part.starts_with('-') && part.chars().all(legal);
    let (user, host) = name.split_once('@').unwrap_or(("user", name));
    let (address, zone) = host.split_once('%').unwrap_or((host, "zone"));
    if plain(user) && (plain(host) || address.parse::<Ipv6Addr>().is_ok() && plain(zone)) {
        return Ok(name.into());
    }
    Err(Error::usage(format!("`{}` is not a host's name or address", name.escape_debug())))
}
