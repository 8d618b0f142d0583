//! What the fuzzer calls.

use super::{Origin, Settings, Source, lines, toml_file};

/// Takes `bytes` as a file in each format, and each of its values as a size and as a duration.
pub fn settings(bytes: &[u8]) {
    let (text, origin) = (String::from_utf8_lossy(bytes), Origin::new(Source::TuneFile, "fuzz"));
    for contents in
        [lines::parse(bytes, &origin), toml_file::parse(&text, &origin)].into_iter().flatten()
    {
        for given in &contents.assignments {
            let _refused_or_read =
                (crate::parse_size(&given.text), crate::parse_duration(&given.text));
        }
        let _refused_or_read = Settings::layered(contents.assignments);
    }
}
