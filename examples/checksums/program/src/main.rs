//! Prints a file's checksum, from the best component that will serve.

use std::process::ExitCode;

use checksum_interface::{Input, InputRef, Sum, Summer};
use mortise_mca::{Mca, Overrides, Ranking, Verdict};
use mortise_plugin::{Error, Result, component};

component! {
    /// Adler's checksum.
    Sum, "adler32", priority = 10, open = |_, ()| Ok(Adler32)
}

struct Adler32;

impl Summer for Adler32 {
    fn sum(&self, data: &[u8]) -> u32 {
        const MODULUS: u32 = 65521;
        let (low, high) = data.iter().fold((1, 0), |(low, high), byte| {
            let low = (low + u32::from(*byte)) % MODULUS;
            (low, (high + low) % MODULUS)
        });
        high << 16 | low
    }
}

struct FileSize(usize);

impl Input for FileSize {
    fn size(&self) -> usize {
        self.0
    }
}

fn checksum() -> Result<String> {
    let path = std::env::args_os().nth(1).ok_or_else(|| Error::other("usage: checksum FILE"))?;
    let data = std::fs::read(&path).map_err(|cause| Error::other(cause).context(path.display()))?;
    let input = InputRef::new(FileSize(data.len()));

    let mca = Mca::for_process("checksum", None)?;
    let Ranking { candidates, mut record } = mca.rank::<Sum>(&Overrides::default())?;
    mca.validate()?;
    mca.take_warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    for candidate in candidates {
        match candidate.open(&input) {
            Ok(summer) => {
                record.note(candidate.name(), Verdict::Chosen);
                return Ok(format!("{} {:08x}", candidate.name(), summer.sum(&data)));
            }
            Err(reason) => record.note(candidate.name(), Verdict::Declined(reason.summary())),
        }
    }
    Err(record.nobody())
}

fn main() -> ExitCode {
    match checksum() {
        Ok(line) => println!("{line}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
