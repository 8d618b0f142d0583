//! `--check-output`.

use regex_lite::Regex;

/// Compares each run's standard output with the first one's.
pub struct OutputCheck<'a> {
    ignored: Vec<&'a Regex>,
    expected: Option<Vec<String>>,
}

impl<'a> OutputCheck<'a> {
    pub fn new(ignored: impl IntoIterator<Item = &'a Regex>) -> Self {
        Self { ignored: ignored.into_iter().collect(), expected: None }
    }

    /// How `stdout` differs from the first, if it does. Ranks print their lines in any order.
    pub fn difference(&mut self, stdout: &str) -> Option<String> {
        let without = |text: String, pattern: &&Regex| pattern.replace_all(&text, "").into_owned();
        let text = self.ignored.iter().fold(stdout.to_owned(), without);
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        let mut lines: Vec<_> = lines.map(String::from).collect();
        lines.sort_unstable();
        let expected = self.expected.get_or_insert_with(|| lines.clone());
        let only_in = |these: &[String], those: &[String]| {
            these.iter().find(|line| those.binary_search(line).is_err()).map(|line| excerpt(line))
        };
        (*expected != lines).then(|| match (only_in(&lines, expected), only_in(expected, &lines)) {
            (Some(new), Some(old)) => format!("it printed `{new}` in place of `{old}`"),
            (Some(new), None) => format!("it also printed `{new}`"),
            (None, Some(old)) => format!("it did not print `{old}`"),
            (None, None) => "it repeated its lines another number of times".into(),
        })
    }
}

fn excerpt(line: &str) -> String {
    line.chars().take(120).collect()
}
