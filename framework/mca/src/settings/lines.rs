//! The line formats: `name = value`, and a tune file's `--mca NAME VALUE` and `-x VARIABLE`.

use mortise_plugin::Result;

use super::file::{Contents, malformed};
use super::{Assignment, Origin, is_name};

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
const MCA_OPTIONS: [&str; 4] = ["mca", "gmca", "prtemca", "pmixmca"];

pub(super) fn parse(bytes: &[u8], file: &Origin) -> Result<Contents> {
    let mut contents = Contents::default();
    let mut open_comment = None;
    for (line, number) in bytes.split(|byte| *byte == b'\n').zip(1..) {
        if open_comment.is_none() && line.trim_ascii_start().starts_with(b"#") {
            continue;
        }
        let line = crate::decode_line(line).map_err(|cause| malformed(&file.at(number), cause))?;
        let line = skip_block_comments(line, number, &mut open_comment);
        if is_blank(line) {
            continue;
        }
        let origin = file.at(number);
        let read = if line.starts_with('-') { options } else { assignment };
        read(line, &origin, &mut contents).map_err(|cause| {
            malformed(&origin, cause).help(
                "write `name = value` or `--mca name value`; a TOML file's name ends in .toml",
            )
        })?;
    }
    match open_comment {
        Some(number) => Err(malformed(&file.at(number), "this comment has no `*/`")),
        None => Ok(contents),
    }
}

/// What is left of `line` after leading `/* */` comments. `open` is the line of an unclosed one.
fn skip_block_comments<'a>(mut line: &'a str, number: usize, open: &mut Option<usize>) -> &'a str {
    loop {
        if open.is_some() {
            let Some((_, rest)) = line.split_once("*/") else { return "" };
            (line, *open) = (rest, None);
        }
        let Some(rest) = line.trim_start().strip_prefix("/*") else { return line.trim() };
        (line, *open) = (rest, Some(number));
    }
}

fn is_blank(text: &str) -> bool {
    text.is_empty() || text.starts_with('#') || text.starts_with("//")
}

fn assignment(line: &str, origin: &Origin, contents: &mut Contents) -> Result<(), String> {
    let (name, rest) = line.split_once('=').ok_or("the line has no `=`")?;
    let value = match quoted(rest.trim_start())? {
        Some((value, after)) if without_comment(after).is_empty() => value,
        Some(_) => return Err("text follows the closing quote".into()),
        None => without_comment(rest),
    };
    contents.assignments.push(Assignment::new(checked(name.trim())?, value, origin.clone()));
    Ok(())
}

/// A comment after a value starts with a blank, so that a value can hold `#`.
fn without_comment(text: &str) -> &str {
    let starts_comment = |rest: &str| {
        ["#", "//"].iter().any(|mark| rest.starts_with(mark))
            || (rest.starts_with("/*") && rest.ends_with("*/"))
    };
    let mut blanks = text.match_indices(char::is_whitespace);
    let comment = blanks.find(|(at, blank)| starts_comment(&text[at + blank.len()..]));
    text[..comment.map_or(text.len(), |(at, _)| at)].trim()
}

/// If `text` starts with a quote: what is inside, and what follows.
fn quoted(text: &str) -> Result<Option<(&str, &str)>, String> {
    let opened = QUOTES.iter().find_map(|(open, close)| Some((text.strip_prefix(*open)?, *close)));
    let Some((rest, close)) = opened else { return Ok(None) };
    rest.split_once(close).map(Some).ok_or_else(|| "a quote is not closed".into())
}

fn checked(name: &str) -> Result<&str, String> {
    let shown: String = name.chars().take(60).collect();
    is_name(name).then_some(name).ok_or_else(|| format!("{shown:?} is not a parameter's name"))
}

fn options(line: &str, origin: &Origin, contents: &mut Contents) -> Result<(), String> {
    let mut words = words(line)?.into_iter().peekable();
    while let Some(option) = words.next() {
        let mut argument = || words.next().ok_or_else(|| format!("`{option}` lacks an argument"));
        match option.trim_start_matches('-') {
            "x" => contents.exports.push(argument()?),
            name if MCA_OPTIONS.contains(&name) => {
                let (name, mut value) = (argument()?, argument()?);
                // A value such as `64 KB` or `sm, self` runs on to the next option.
                while let Some(more) = words.next_if(|word| !word.starts_with('-')) {
                    if more.contains('=') {
                        return Err(format!("`{more}` needs a line of its own"));
                    }
                    value = format!("{value} {more}");
                }
                contents.assignments.push(Assignment::new(checked(&name)?, &value, origin.clone()));
            }
            _ => return Err(format!("`{option}` is neither `--mca` nor `-x`")),
        }
    }
    Ok(())
}

/// Splits at blanks outside quotes, up to a comment.
fn words(mut rest: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    while !is_blank(rest) {
        let mut word = String::new();
        while let Some(next) = rest.chars().next().filter(|next| !next.is_whitespace()) {
            let (part, after) = quoted(rest)?.unwrap_or(rest.split_at(next.len_utf8()));
            word.push_str(part);
            rest = after;
        }
        words.push(word);
        rest = rest.trim_start();
    }
    Ok(words)
}
