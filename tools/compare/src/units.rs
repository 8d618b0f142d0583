//! Numbers as people read and write them.

use serde::Serialize;

/// What a measured number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    /// Whatever the program meant.
    Unknown,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        const TIMES: [(f64, &str); 3] = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
        if self == Self::Unknown {
            return rounded(value);
        }
        let fitting = TIMES.into_iter().find(|(unit, _)| value >= 0.9995 * unit);
        let (unit, name) = fitting.unwrap_or((1e-9, "ns"));
        format!("{} {name}", rounded(value / unit))
    }
}

/// With three significant digits.
pub fn rounded(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    if !(1e-4..1e7).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = (2.0 - (value.abs() / 0.9995).log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}

/// `1536` as `1.50 KiB`.
pub fn size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let unit = bytes.checked_ilog2().unwrap_or(0) / 10;
    let (name, scale) = (UNITS[unit as usize], 1 << (10 * unit));
    match bytes % scale {
        0 => format!("{} {name}", bytes / scale),
        _ => format!("{} {name}", rounded(bytes as f64 / scale as f64)),
    }
}

/// `0.025` as `2.5%`.
pub fn percentage(share: f64) -> String {
    let percent = 100.0 * share;
    let text = if percent < 10.0 { format!("{percent:.1}") } else { format!("{percent:.0}") };
    format!("{}%", text.trim_end_matches(".0"))
}

/// `5` or `5%`, as the share 0.05.
pub fn parse_percentage(text: &str) -> Option<f64> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok()?;
    (percent.is_finite() && percent >= 0.0).then_some(percent / 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_in_the_unit_that_fits() {
        let shown = [0.99996, 0.01234, 2.5e-7, 4321.0].map(|time| Unit::Seconds.show(time));
        assert_eq!(shown, ["1.00 s", "12.3 ms", "250 ns", "4321 s"]);
        assert_eq!([percentage(0.025), percentage(0.01), percentage(0.314)], ["2.5%", "1%", "31%"]);
    }
}
