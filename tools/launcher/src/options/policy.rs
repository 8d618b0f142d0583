//! `--map-by`, `--rank-by` and `--bind-to`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;

use super::parse::split_assignment;
use crate::error::{Error, Result};
use crate::{Level, ranges, text};

const OBJECTS: &str = "hwthread, core, l1cache, l2cache, l3cache, numa or package";

/// How ranks are assigned to nodes, and to the objects in them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Mapper {
    /// Fill one node after the other.
    #[default]
    Slot,
    /// One to each node in turn.
    Node,
    /// As `Slot`, and inside a node one to each object in turn.
    Object(Level),
    /// So many to each object.
    PerObject(usize, Level),
    /// One to each line of a hostfile.
    Sequence,
    Rankfile,
    /// As `Slot`, on only these cores.
    Cores(Vec<usize>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MapBy {
    pub mapper: Mapper,
    /// `pe=N`
    pub cpus_per_rank: Option<usize>,
    pub span: bool,
    pub oversubscribe: Option<bool>,
    pub no_local: bool,
    pub hwthreads: Option<bool>,
    pub file: Option<PathBuf>,
    pub ordered: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RankBy {
    Slot,
    Node,
    Fill,
    Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BindTo {
    /// `None` leaves ranks unbound.
    pub level: Option<Level>,
    pub overload_allowed: bool,
}

fn invalid_value(option: &str, word: &str, valid: &str) -> Error {
    Error::usage(format!("`{option}` does not take `{word}`")).help(format!("use {valid}"))
}

/// Splits `Key=value` into the key in lower case and the value as it is.
fn key_value(field: &str) -> (String, Option<&str>) {
    let (key, value) = field.split_once('=').map_or((field, None), |(k, v)| (k, Some(v)));
    (key.trim().to_ascii_lowercase(), value)
}

impl MapBy {
    /// Like `parse`, where the name after `file=` may be any bytes.
    pub fn from_os_str(policy: &OsStr) -> Result<Self> {
        let fields = policy.as_bytes().split(|&byte| byte == b':').map(OsStr::from_bytes);
        let is_file = |key: &OsStr| key.as_bytes().trim_ascii().eq_ignore_ascii_case(b"file");
        let file = fields.map(split_assignment).rfind(|(key, _)| is_file(key));
        let file = file.and_then(|(_, path)| path).map(PathBuf::from);
        Ok(Self { file, ..policy.to_string_lossy().parse()? })
    }
}

impl FromStr for MapBy {
    type Err = Error;

    fn from_str(policy: &str) -> Result<Self> {
        let mut fields = policy.split(':');
        let mut map = Self { mapper: mapper(policy, &mut fields)?, ..Self::default() };
        for field in fields {
            let (key, value) = key_value(field);
            match (key.as_str(), value) {
                ("pe", Some(count)) => map.cpus_per_rank = Some(text::count("`pe`", count, 1)?),
                ("file", Some(path)) => map.file = Some(path.into()),
                ("span", None) => map.span = true,
                ("oversubscribe", None) => map.oversubscribe = Some(true),
                ("nooversubscribe", None) => map.oversubscribe = Some(false),
                ("nolocal", None) => map.no_local = true,
                ("hwtcpus", None) => map.hwthreads = Some(true),
                ("corecpus", None) => map.hwthreads = Some(false),
                ("ordered", None) => map.ordered = true,
                _ => {
                    let valid = "pe=N, span, oversubscribe, nooversubscribe, nolocal, hwtcpus, \
                                 corecpus, file=FILE or ordered";
                    return Err(invalid_value("--map-by", &format!(":{field}"), valid));
                }
            }
        }
        Ok(map)
    }
}

fn mapper<'a>(policy: &str, fields: &mut impl Iterator<Item = &'a str>) -> Result<Mapper> {
    let (key, value) = key_value(fields.next().unwrap_or_default());
    let mapper = match (key.as_str(), value) {
        ("" | "slot", None) => Some(Mapper::Slot),
        ("node", None) => Some(Mapper::Node),
        ("seq", None) => Some(Mapper::Sequence),
        ("rankfile", None) => Some(Mapper::Rankfile),
        ("pe-list", Some(list)) => ranges::parse(list).map(Mapper::Cores),
        ("ppr", None) => {
            let count = text::count("the N of `ppr:N:OBJECT`", fields.next().unwrap_or(""), 1)?;
            let level = fields.next().and_then(|name| Level::named(&name.to_ascii_lowercase()));
            level.map(|level| Mapper::PerObject(count, level))
        }
        (name, None) => Level::named(name).map(Mapper::Object),
        _ => None,
    };
    mapper.ok_or_else(|| {
        let valid = format!("slot, node, seq, rankfile, pe-list=LIST, ppr:N:OBJECT, {OBJECTS}");
        invalid_value("--map-by", policy, &valid)
    })
}

impl FromStr for RankBy {
    type Err = Error;

    fn from_str(order: &str) -> Result<Self> {
        match order.to_ascii_lowercase().as_str() {
            "slot" => Ok(Self::Slot),
            "node" => Ok(Self::Node),
            "fill" => Ok(Self::Fill),
            "span" => Ok(Self::Span),
            _ => Err(invalid_value("--rank-by", order, "slot, node, fill or span")),
        }
    }
}

impl FromStr for BindTo {
    type Err = Error;

    fn from_str(policy: &str) -> Result<Self> {
        let invalid = || {
            invalid_value(
                "--bind-to",
                policy,
                &format!("none, {OBJECTS}, then maybe :overload-allowed"),
            )
        };
        let lower = policy.to_ascii_lowercase();
        let (name, overload_allowed) = match lower.split_once(':') {
            None => (lower.as_str(), false),
            Some((name, "overload-allowed")) => (name, true),
            Some(_) => return Err(invalid()),
        };
        let level = match name {
            "none" => None,
            _ => Some(Level::named(name).ok_or_else(invalid)?),
        };
        Ok(Self { level, overload_allowed })
    }
}
