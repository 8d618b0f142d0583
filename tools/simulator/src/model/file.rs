//! A model as a TOML file, which `mortise calibrate` writes and people edit.

use std::time::Duration;

use mortise_abi::Distance;
use mortise_mca::{parse_duration, parse_size};
use mortise_plugin::{ByteSize, Error, Result};
use mortise_runtime::local::Place;
use toml::{Table, Value};

use super::{Link, Model};

const VERSION: i64 = 1;

const RATE_UNITS: [(&str, f64); 11] = [
    ("B/s", 1.0),
    ("kB/s", 1e3),
    ("MB/s", 1e6),
    ("GB/s", 1e9),
    ("TB/s", 1e12),
    ("MiB/s", (1 << 20) as f64),
    ("GiB/s", (1 << 30) as f64),
    ("Mbit/s", 1e6 / 8.0),
    ("Gbit/s", 1e9 / 8.0),
    ("Mb/s", 1e6 / 8.0),
    ("Gb/s", 1e9 / 8.0),
];

impl Model {
    /// Takes the figures that a file states, and keeps the others. A file that states `inside` has no
    /// levels but its own.
    pub fn read(&mut self, text: &str) -> Result<()> {
        let mut table: Table =
            text.parse().map_err(|error| Error::other(format!("{error}").trim_end()))?;
        let Some(version) = table.remove("version") else {
            return Err(Error::other(format!("it does not start with `version = {VERSION}`")));
        };
        let version = parsed("version", &version, "1", |text| text.parse::<i64>().ok())?;
        if version != VERSION {
            return Err(Error::other(format!(
                "its format has version {version}, and this Mortise reads {VERSION}"
            )));
        }
        if let Some(inside) = table.remove("inside") {
            self.inside.read("inside", &inside)?;
            self.levels.clear();
        }
        // From the outside in, since a level starts from the figures of the one around it.
        for level in Place::levels() {
            if let Some(value) = table.remove(level.name()) {
                let mut link = self.within(level);
                link.read(level.name(), &value)?;
                self.levels.insert(level, link);
            }
        }
        for (key, value) in &table {
            match &**key {
                "shape" => {
                    self.shape = parsed(key, value, "\"torus:16x16\"", |it| Some(it.into()))?
                }
                "hop" => self.hop = time(key, value)?,
                "copy" => self.copy = rate(key, value)?,
                "reduce" => self.reduce = rate(key, value)?,
                "eager_limit" => self.eager_limit = size(key, value)?,
                "send_buffer" => self.send_buffer = size(key, value)?,
                "link_queue" => self.link_queue = size(key, value)?,
                "plain_flows" => {
                    let wrong = || Error::other(format!("`{key}` must be true or false"));
                    self.plain_flows = value.as_bool().ok_or_else(wrong)?;
                }
                "between" => self.between.read(key, value)?,
                _ => {
                    let own = [
                        "shape",
                        "hop",
                        "copy",
                        "reduce",
                        "eager_limit",
                        "send_buffer",
                        "link_queue",
                        "plain_flows",
                        "between",
                        "inside",
                    ];
                    return Err(unknown(
                        key,
                        &[&own[..], &Place::levels().map(Distance::name)].concat(),
                    ));
                }
            }
        }
        Ok(())
    }

    /// The text that [`Model::read`] takes.
    pub fn to_toml(&self) -> String {
        let mut text = format!(
            "version = {VERSION}\nshape = {:?}\nhop = {}\neager_limit = \"{}\"\ncopy = {}\nreduce = {}\n",
            self.shape,
            time_text(self.hop),
            ByteSize(self.eager_limit),
            rate_text(self.copy),
            rate_text(self.reduce),
        );
        for (key, size) in [("send_buffer", self.send_buffer), ("link_queue", self.link_queue)] {
            text += &format!("{key} = \"{}\"\n", ByteSize(size));
        }
        if self.plain_flows {
            text += "plain_flows = true\n";
        }
        let levels = self.levels.iter().rev().map(|(level, link)| (level.name(), link));
        for (name, link) in
            [("between", &self.between), ("inside", &self.inside)].into_iter().chain(levels)
        {
            text += &format!(
                "\n[{name}]\nlatency = {}\nbandwidth = {}\noverhead = {}\n",
                time_text(link.latency),
                rate_text(link.bandwidth),
                time_text(link.overhead)
            );
        }
        text
    }
}

impl Link {
    fn read(&mut self, name: &str, value: &Value) -> Result<()> {
        let wrong = || Error::other(format!("`{name}` must be a table: write `[{name}]`"));
        for (key, value) in value.as_table().ok_or_else(wrong)? {
            let path = format!("{name}.{key}");
            match &**key {
                "latency" => self.latency = time(&path, value)?,
                "bandwidth" => self.bandwidth = rate(&path, value)?,
                "overhead" => self.overhead = time(&path, value)?,
                _ => {
                    let error = unknown(key, &["latency", "bandwidth", "overhead"]);
                    return Err(error.context(format!("in `[{name}]`")));
                }
            }
        }
        Ok(())
    }
}

fn parsed<T>(key: &str, value: &Value, like: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
    let text = value.as_str().map(String::from).or(value.as_integer().map(|it| it.to_string()));
    text.and_then(|text| parse(text.trim()))
        .ok_or_else(|| Error::other(format!("`{key}` must be written like {like}")))
}

fn size(key: &str, value: &Value) -> Result<usize> {
    parsed(key, value, "\"32KiB\", up to 64 MiB", |text| {
        parse_size(text).filter(|size| *size <= 64 << 20)
    })
}

/// A bare number is refused: nobody could tell its unit.
fn time(key: &str, value: &Value) -> Result<Duration> {
    let has_unit = |text: &str| text == "0" || text.ends_with(char::is_alphabetic);
    parsed(key, value, "\"1.5us\" or \"200ns\", up to 1 s", |text| {
        parse_duration(text).filter(|time| has_unit(text) && *time <= Duration::from_secs(1))
    })
}

fn rate(key: &str, value: &Value) -> Result<f64> {
    parsed(key, value, "\"12.5GB/s\" or \"100Gbit/s\", from 1 kB/s to 1000 TB/s", |text| {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let (_, factor) = RATE_UNITS.iter().find(|(name, _)| *name == unit)?;
        Some(number.trim().parse::<f64>().ok()? * factor).filter(|rate| (1e3..=1e15).contains(rate))
    })
}

fn time_text(time: Duration) -> String {
    format!("\"{}ns\"", time.as_nanos())
}

fn rate_text(rate: f64) -> String {
    format!("\"{}MB/s\"", (rate / 1e3).round() / 1e3)
}

fn unknown(key: &str, known: &[&str]) -> Error {
    Error::other(format!("unknown key `{key}`")).help(mortise_mca::advice(key, known))
}
