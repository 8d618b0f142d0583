//! Results as a table, CSV or JSON.

use std::fmt::Display;

use mortise_plugin::ByteSize;
use serde::Serialize;

use crate::Measurement;

/// Raise it when a field or a column is removed or changes its meaning.
const VERSION: u32 = 1;

const CSV_HEADING: &str = "version,operation,ranks,bytes,iterations,seconds,min_seconds,\
                           max_seconds,bytes_per_second,messages_per_second,via,label\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

/// Its fields are those of the JSON.
#[derive(Serialize)]
pub(crate) struct Report<'a> {
    #[serde(skip)]
    format: Format,
    version: u32,
    mortise: &'static str,
    label: &'a str,
    node: String,
    ranks: usize,
    results: Vec<Measurement>,
}

impl<'a> Report<'a> {
    pub fn new(format: Format, label: &'a str, ranks: usize, node: String) -> Self {
        let mortise = env!("CARGO_PKG_VERSION");
        Self { format, version: VERSION, mortise, label, node, ranks, results: Vec::new() }
    }

    /// Gives what is to be printed now.
    pub fn add(&mut self, measurement: Measurement) -> String {
        let text = match self.format {
            Format::Table => self.table_heading(&measurement) + &table_row(&measurement),
            Format::Csv if self.results.is_empty() => {
                CSV_HEADING.to_owned() + &self.csv_row(&measurement)
            }
            Format::Csv => self.csv_row(&measurement),
            Format::Json => String::new(),
        };
        self.results.push(measurement);
        text
    }

    /// Gives what is to be printed at the end.
    pub fn finish(self) -> String {
        match self.format {
            Format::Json => serde_json::to_string_pretty(&self).expect("it is plain data") + "\n",
            _ => String::new(),
        }
    }

    fn table_heading(&self, next: &Measurement) -> String {
        let gap = match self.results.last() {
            Some(last) if last.operation == next.operation => return String::new(),
            Some(_) => "\n",
            None => "",
        };
        let label = if self.label.is_empty() { String::new() } else { format!(", {}", self.label) };
        let ranks = if self.ranks == 1 { "1 rank".into() } else { format!("{} ranks", self.ranks) };
        let rates = next.bytes_per_second.map(|_| ["MB/s".into(), "messages/s".into()]);
        let via = if next.via.is_empty() { "" } else { "via" };
        let titles = line(["size", "µs", "min", "max"].map(String::from), rates, via);
        format!("{gap}{} ({ranks}{label})\n{titles}", next.operation)
    }

    fn csv_row(&self, row: &Measurement) -> String {
        let Measurement { operation, bytes, iterations, seconds, via, .. } = row;
        let (ranks, (min, max)) = (self.ranks, extremes(row));
        let [data, messages] = [row.bytes_per_second, row.messages_per_second]
            .map(|rate| rate.map(|rate| format!("{rate:.0}")).unwrap_or_default());
        let [seconds, min, max] = [*seconds, min, max].map(|time| format!("{time:.4e}"));
        csv_record(&[
            &VERSION,
            operation,
            &ranks,
            bytes,
            iterations,
            &seconds,
            &min,
            &max,
            &data,
            &messages,
            via,
            &self.label,
        ])
    }
}

fn table_row(row: &Measurement) -> String {
    let (min, max) = extremes(row);
    let [median, min, max] = [row.seconds, min, max].map(|seconds| format!("{:.3}", seconds * 1e6));
    let rates = row.bytes_per_second.zip(row.messages_per_second);
    let rates =
        rates.map(|(data, messages)| [format!("{:.1}", data / 1e6), format!("{messages:.0}")]);
    line([ByteSize(row.bytes).to_string(), median, min, max], rates, &row.via)
}

fn line(cells: [String; 4], rates: Option<[String; 2]>, via: &str) -> String {
    let cells = cells.into_iter().chain(rates.into_iter().flatten());
    let numbers: String = cells.map(|cell| format!(" {cell:>11}")).collect();
    format!("{numbers}  {via}").trim_end().to_owned() + "\n"
}

fn extremes(row: &Measurement) -> (f64, f64) {
    row.samples.iter().fold((f64::INFINITY, 0.0), |(min, max), one| (one.min(min), one.max(max)))
}

/// One line of CSV, whose fields a spreadsheet shows as they are and never runs as formulas.
pub fn csv_record(fields: &[&dyn Display]) -> String {
    let guard = |part: &str| match part.trim_start().starts_with(['=', '+', '-', '@']) {
        true => format!("'{part}"),
        false => part.to_owned(),
    };
    // Spreadsheets may also start a new cell at a tab, or at a semicolon outside quotes. The
    // writer quotes every field that holds its comment character.
    let guarded = |field: &&dyn Display| -> String {
        field.to_string().split_inclusive('\t').map(guard).collect()
    };
    let mut writer = csv::WriterBuilder::new().comment(Some(b';')).from_writer(Vec::new());
    writer.write_record(fields.iter().map(guarded)).expect("it writes to memory");
    String::from_utf8(writer.into_inner().expect("it writes to memory")).expect("fields are text")
}
