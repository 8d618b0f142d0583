//! TOML: the names of nested tables are joined by underscores.

use mortise_plugin::Result;
use toml::de::{DeTable, DeValue};

use super::file::{Contents, malformed};
use super::{Assignment, Origin};

const MAX_DEPTH: usize = 64;
const TOO_DEEP: &str = "it is nested more than 64 deep";

struct Reader<'a> {
    file: &'a Origin,
    line_ends: Vec<usize>,
    contents: Contents,
}

pub(super) fn parse(text: &str, file: &Origin) -> Result<Contents> {
    let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut reader = Reader { file, line_ends, contents: Contents::default() };
    let table = DeTable::parse(text).map_err(|error| {
        let origin = error.span().map_or_else(|| file.clone(), |span| reader.origin(span.start));
        if error.message().contains("recurs") {
            return malformed(&origin, TOO_DEEP);
        }
        malformed(&origin, error.message())
            .help("in TOML, a value other than a number, `true` or `false` needs quotes")
    })?;
    reader.table("", table.get_ref(), 0)?;
    reader.contents.assignments.sort_by_key(|assignment| assignment.origin.line);
    Ok(reader.contents)
}

impl Reader<'_> {
    fn origin(&self, offset: usize) -> Origin {
        self.file.at(1 + self.line_ends.partition_point(|end| *end < offset))
    }

    fn table(&mut self, prefix: &str, table: &DeTable<'_>, depth: usize) -> Result<()> {
        for (key, value) in table {
            let origin = self.origin(key.span().start);
            let name = format!("{prefix}{}", key.get_ref());
            match value.get_ref() {
                DeValue::Table(_) if depth == MAX_DEPTH => {
                    return Err(malformed(&origin, TOO_DEEP));
                }
                DeValue::Table(inner) => self.table(&format!("{name}_"), inner, depth + 1)?,
                value => {
                    let text = text(value).ok_or_else(|| {
                        malformed(&origin, format!("the list `{name}` holds a list or a table"))
                    })?;
                    self.contents.assignments.push(Assignment::new(&name, &text, origin));
                }
            }
        }
        Ok(())
    }
}

/// The value as it would be typed after `--mca`.
fn text(value: &DeValue<'_>) -> Option<String> {
    let DeValue::Array(items) = value else { return scalar(value) };
    Some(items.iter().map(|item| scalar(item.get_ref())).collect::<Option<Vec<_>>>()?.join(","))
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(number) => Some(number.to_string()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        DeValue::Datetime(time) => Some(time.to_string()),
        DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
