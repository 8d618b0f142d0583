//! The Rust types that a parameter can have.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Kind, ParamSpec, Value};

/// The type of a field of a [`Params`](crate::Params) struct.
pub trait ParamType {
    /// A declaration with this type's syntax and limits.
    fn spec(name: &str) -> ParamSpec;

    /// Converts a value that the host has checked against [`ParamType::spec`].
    fn from_value(value: &Value) -> Self;

    /// The value as a user would type it.
    fn to_text(&self) -> String;
}

/// A number of bytes, typed as `4096`, `8k` or `64 KiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub usize);

impl fmt::Display for ByteSize {
    /// The exact size, in the largest unit that divides it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
        let unit = if self.0 == 0 { 0 } else { (self.0.trailing_zeros() as usize / 10).min(4) };
        f.pad(&format!("{}{}", self.0 >> (10 * unit), UNITS[unit]))
    }
}

/// Reads a boolean in any case: `true`, `t`, `yes`, `y`, `on`, `enabled`, their opposites, or an
/// integer, of which only 0 is false.
pub fn parse_bool(text: &str) -> Option<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "true" | "t" | "yes" | "y" | "on" | "enabled" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "disabled" => Some(false),
        other => other.parse::<i64>().ok().map(|number| number != 0),
    }
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl ParamType for $ty {
            fn spec(name: &str) -> ParamSpec {
                let (min, max) = (Self::MIN as i64, i64::try_from(Self::MAX).unwrap_or(i64::MAX));
                ParamSpec { min, max, ..ParamSpec::new(name, Kind::INTEGER) }
            }

            fn from_value(value: &Value) -> Self {
                value.number as Self
            }

            fn to_text(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, usize, i32, i64);

macro_rules! param_type {
    ($ty:ty, $kind:ident, $from_value:expr, $to_text:expr) => {
        impl ParamType for $ty {
            fn spec(name: &str) -> ParamSpec {
                ParamSpec::new(name, Kind::$kind)
            }

            fn from_value(value: &Value) -> Self {
                let convert: fn(&Value) -> Self = $from_value;
                convert(value)
            }

            fn to_text(&self) -> String {
                let show: fn(&Self) -> String = $to_text;
                show(self)
            }
        }
    };
}

param_type!(bool, BOOLEAN, |value| value.number != 0, bool::to_string);
param_type!(String, TEXT, |value| value.text.to_string(), String::clone);
param_type!(ByteSize, SIZE, |value| ByteSize(value.number as usize), ByteSize::to_string);
param_type!(Duration, DURATION, |value| Duration::from_nanos(value.number as u64), |time| {
    format!("{}ns", time.as_nanos())
});
param_type!(
    Vec<String>,
    LIST,
    |value| value.text.split(',').filter(|word| !word.is_empty()).map(String::from).collect(),
    |words| words.join(",")
);
param_type!(
    Option<PathBuf>,
    PATH,
    |value| (!value.text.is_empty()).then(|| PathBuf::from(&*value.text)),
    |path| path.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
);
