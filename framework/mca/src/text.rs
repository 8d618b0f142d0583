//! Reads the text files that users write: settings, rules, hostfiles, rankfiles and app files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;
const NOT_UTF8: &str = "is not UTF-8 text; save it as UTF-8";

/// A text file of at most 16 MiB, undecoded, with `\n` for each line end and no byte-order mark.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    // No value, host name or argument can hold a NUL.
    if bytes.contains(&0) {
        return Err(io::Error::other(format!("it {NOT_UTF8}")));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let parts = text.split_inclusive(|byte| *byte == b'\n');
    let lines = parts.flat_map(|line| match line.strip_suffix(b"\r\n") {
        Some(content) => [content, b"\n"],
        None => [line, b""],
    });
    Ok(lines.flatten().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect())
}

/// As [`read_bytes`], for a file that must be UTF-8 throughout.
pub fn read_text(path: &Path) -> io::Result<String> {
    String::from_utf8(read_bytes(path)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        io::Error::other(format!("line {line} {NOT_UTF8}"))
    })
}

/// One line of [`read_bytes`] as text. The error says what to do.
pub fn decode_line(line: &[u8]) -> Result<&str, String> {
    str::from_utf8(line).map_err(|_| format!("the line {NOT_UTF8}"))
}
