//! Functions and source lines for addresses in programs and libraries, from `addr2line`.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;
use std::time::Instant;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ReadCache};

use crate::daemon::inspect::Tool;
use crate::sys::program::Program;

/// One of the functions that an address lies in. There are several where calls were inlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: String,
    /// The source file and the line, if the code has debug information.
    pub source: Option<(String, u32)>,
}

/// A question to `addr2line`. Several can be under way at once.
pub struct Lookup {
    tool: Option<Tool>,
    /// If so, a function without a source is only the nearest exported one, right or not.
    pub is_stripped: bool,
}

impl Lookup {
    pub fn start(file: &Path, addresses: impl IntoIterator<Item = u64>) -> Self {
        let addresses: Vec<_> = addresses.into_iter().map(|it| format!("{it:#x}")).collect();
        let start = [OsStr::new("addr2line"), "-aCfi".as_ref(), "-e".as_ref(), file.as_ref()];
        let command: Vec<_> = start.into_iter().chain(addresses.iter().map(OsStr::new)).collect();
        let tool = Program::tool(&command).and_then(|program| Tool::start(&program)).ok();
        Self { tool, is_stripped: is_stripped(file) }
    }

    /// The frames of each address in turn, innermost first, and then no frames for ever. An address
    /// has none if the tool is missing, knows nothing of it or has not answered by `deadline`.
    pub fn frames_by(self, deadline: Instant) -> impl Iterator<Item = Vec<Frame>> {
        let output = self.tool.and_then(|tool| tool.output_by(deadline).ok()).unwrap_or_default();
        parse(&output).into_iter().chain(std::iter::repeat(Vec::new()))
    }
}

/// An answer is the address, then a line for a function and a line for its source, for each frame.
fn parse(output: &str) -> Vec<Vec<Frame>> {
    let mut answers: Vec<Vec<Frame>> = Vec::new();
    let mut lines = output.lines().filter(|line| !line.contains("addr2line: "));
    while let Some(line) = lines.next() {
        if line.starts_with("0x") {
            answers.push(Vec::new());
        } else if let (Some(frames), Some(place)) = (answers.last_mut(), lines.next())
            && line != "??"
        {
            frames.push(Frame { function: line.into(), source: source(place) });
        }
    }
    answers
}

fn source(place: &str) -> Option<(String, u32)> {
    let (file, line) = place.split(" (discriminator").next()?.rsplit_once(':')?;
    let line = line.parse().ok().filter(|line| *line > 0 && file != "??")?;
    Some((file.into(), line))
}

fn is_stripped(file: &Path) -> bool {
    File::open(file).map(ReadCache::new).is_ok_and(|cache| {
        ElfFile64::<Endianness, _>::parse(&cache).is_ok_and(|elf| elf.symbol_table().is_none())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlined_unknown_and_lineless_addresses_keep_their_order() {
        let output = "0x10\ninner\n/a b.c:3 (discriminator 2)\nouter(int)\n/a b.c:9\n\
                      0x20\n??\n??:0\n0x30\nmain\n??:?\n";
        let frame = |function: &str, line: Option<u32>| Frame {
            function: function.into(),
            source: line.map(|line| ("/a b.c".into(), line)),
        };
        let inlined = vec![frame("inner", Some(3)), frame("outer(int)", Some(9))];
        assert_eq!(parse(output), [inlined, vec![], vec![frame("main", None)]]);
    }
}
