//! The syntax of values.

use std::time::Duration;

use mortise_plugin::{ByteSize, Kind, ParamSpec, Value, parse_bool};

/// Longer times are cut to this, so that adding one to an `Instant` cannot overflow.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Units of time in nanoseconds, largest first.
const TIME_UNITS: [(&str, i128); 6] = [
    ("h", 3_600_000_000_000),
    ("min", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// Reads `text` as a value of `spec`. The error says what is wrong with it.
pub(crate) fn parse(spec: &ParamSpec, text: &str) -> Result<Value, &'static str> {
    let words = |text: String| Ok(Value { number: 0, text: text.into() });
    // That is what the environment's and `MPI_T`'s other bytes have become.
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("it is not UTF-8 text");
    }
    let trimmed = text.trim();
    match spec.kind {
        Kind::LIST => words(split_list(text).collect::<Vec<_>>().join(",")),
        Kind::PATH => words(trimmed.split(':').map(expand_home).collect::<Vec<_>>().join(":")),
        Kind::BOOLEAN => {
            let truth = parse_bool(text).ok_or("it is neither true nor false")?;
            Ok(Value { number: truth.into(), text: truth.to_string().into() })
        }
        Kind::CHOICE => {
            let numbered = || spec.choices.iter().find(|c| trimmed.parse() == Ok(c.number));
            let choice = spec.choices.iter().find(|c| same_word(&c.name, trimmed));
            let choice = choice.or_else(numbered).ok_or("it is not one of the choices")?;
            Ok(Value { number: choice.number, text: choice.name.clone() })
        }
        Kind::INTEGER | Kind::SIZE | Kind::DURATION => {
            let number = number(spec, trimmed)?;
            let (low, high) = bounds(spec);
            if number < low || number > high {
                return Err(if number < low { "it is too small" } else { "it is too large" });
            }
            Ok(Value { number: number as i64, text: show_number(spec.kind, number).into() })
        }
        _ => words(text.to_owned()),
    }
}

/// Reads the time of an option or a hint: `50us`, `2min`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let time = match text.trim().parse::<f64>() {
        Ok(seconds) if seconds > CENTURY.as_secs_f64() => CENTURY,
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => Duration::from_nanos(scaled(text.trim(), time_unit)?.try_into().ok()?),
    };
    Some(time.min(CENTURY))
}

/// Reads a number of bytes such as `4096`, `8k` or `64 KiB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Option<usize> {
    scaled(text.trim(), byte_unit)?.try_into().ok()
}

/// One word for the type of a parameter.
pub fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::INTEGER => "integer",
        Kind::SIZE => "size",
        Kind::DURATION => "duration",
        Kind::BOOLEAN => "boolean",
        Kind::CHOICE => "enum",
        Kind::LIST => "list",
        Kind::PATH => "path",
        _ => "text",
    }
}

/// What a parameter accepts, as a phrase.
pub fn valid_values(spec: &ParamSpec) -> String {
    let choices: Vec<_> =
        spec.choices.iter().map(|c| format!("{} ({})", c.name, c.number)).collect();
    let choices = choices.join(", ");
    match spec.kind {
        Kind::INTEGER if choices.is_empty() => format!("a whole number{}", show_bounds(spec)),
        Kind::INTEGER => format!("a whole number, or one of {choices}"),
        Kind::SIZE => format!("a size{}, written like 4096, 8k or 1MiB", show_bounds(spec)),
        Kind::DURATION => {
            format!("a time{}, with a unit: ns, us, ms, s, min or h", show_bounds(spec))
        }
        Kind::BOOLEAN => "true or false".to_owned(),
        Kind::CHOICE => format!("one of {choices}"),
        Kind::LIST => "words separated by commas".to_owned(),
        Kind::PATH => "a path".to_owned(),
        _ => "any text".to_owned(),
    }
}

pub(crate) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|word| !word.is_empty())
}

fn expand_home(path: &str) -> String {
    match path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))) {
        Some(expanded) => expanded.display().to_string(),
        None => path.to_owned(),
    }
}

fn same_word(a: &str, b: &str) -> bool {
    a.replace('-', "_").eq_ignore_ascii_case(&b.replace('-', "_"))
}

fn number(spec: &ParamSpec, text: &str) -> Result<i128, &'static str> {
    if let Some(named) = spec.choices.iter().find(|choice| same_word(&choice.name, text)) {
        return Ok(named.number.into());
    }
    match spec.kind {
        Kind::DURATION if text == "0" => Ok(0),
        Kind::DURATION => scaled(text, time_unit).ok_or("it is not a number with a unit of time"),
        Kind::SIZE => scaled(text, byte_unit).ok_or("it is not a whole number of bytes"),
        _ => scaled(text, byte_unit).ok_or("it is not a whole number"),
    }
}

/// A number in C's syntax, or a decimal fraction, times its unit. Too large a one saturates.
fn scaled(text: &str, unit: fn(&str) -> Option<i128>) -> Option<i128> {
    let text = text.to_ascii_lowercase();
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(&text)),
    };
    let (radix, text) = text.strip_prefix("0x").map_or((10, text), |rest| (16, rest));
    let end = text.find(|c: char| !c.is_digit(radix) && c != '.').unwrap_or(text.len());
    let unit = unit(text[end..].trim_start())?;
    let (whole, fraction) = text[..end].split_once('.').unwrap_or((&text[..end], ""));
    let radix =
        if radix == 10 && whole.starts_with('0') && fraction.is_empty() { 8 } else { radix };
    // `1.000` may be a thousand, so a fraction needs a unit.
    if end == 0 || (unit == 1 && whole.len() < end) || whole.len() + fraction.len() == 0 {
        return None;
    }
    let digits = whole.chars().chain(fraction.chars()).try_fold(0i128, |sum, digit| {
        Some(sum.saturating_mul(radix.into()).saturating_add(digit.to_digit(radix)?.into()))
    })?;
    let divisor = i128::from(radix).checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.saturating_mul(unit);
    (product % divisor == 0).then(|| sign * (product / divisor))
}

fn byte_unit(unit: &str) -> Option<i128> {
    let power = match unit {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return None,
    };
    Some(1 << (10 * power))
}

fn time_unit(unit: &str) -> Option<i128> {
    let unit = match unit {
        "µs" => "us",
        "sec" => "s",
        "m" => "min",
        other => other,
    };
    TIME_UNITS.iter().find(|(name, _)| *name == unit).map(|(_, nanoseconds)| *nanoseconds)
}

fn show_number(kind: Kind, number: i128) -> String {
    match kind {
        Kind::SIZE => ByteSize(number as usize).to_string(),
        Kind::DURATION if number == 0 => "0s".to_owned(),
        Kind::DURATION => {
            let exact = TIME_UNITS.into_iter().find(|(_, unit)| number % unit == 0);
            let (name, unit) = exact.unwrap_or(("ns", 1));
            format!("{}{name}", number / unit)
        }
        _ => number.to_string(),
    }
}

/// The ends of the declared range, where it has them.
fn declared_range(spec: &ParamSpec) -> (Option<i128>, Option<i128>) {
    let (low, high) = spec.range.split_once("..").unwrap_or_default();
    let end = |text: &str| number(spec, text.trim()).ok();
    (end(low), high.strip_prefix('=').map_or_else(|| end(high).map(|beyond| beyond - 1), end))
}

fn bounds(spec: &ParamSpec) -> (i128, i128) {
    let (low, high) = declared_range(spec);
    let (min, max) = (i128::from(spec.min), i128::from(spec.max));
    (low.map_or(min, |low| low.max(min)), high.map_or(max, |high| high.min(max)))
}

fn show_bounds(spec: &ParamSpec) -> String {
    let (low, high) = bounds(spec);
    let show = |number| show_number(spec.kind, number);
    let natural_low = if spec.kind == Kind::INTEGER { i64::MIN.into() } else { 0 };
    match (low > natural_low, high < i64::MAX.into()) {
        (_, true) => format!(" from {} to {}", show(low), show(high)),
        (true, false) => format!(" of at least {}", show(low)),
        (false, false) => String::new(),
    }
}
