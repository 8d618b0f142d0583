//! Checks that a file is whole. `dlopen` maps a truncated one, and dies of SIGBUS on reading it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const MAGIC: &[u8] = b"\x7fELF";
const CLASS_64: u8 = 2;
const HEADER_SIZE: usize = 64;
const SEGMENT_SIZE: usize = 56;

/// The error completes a sentence that starts with the file's name.
pub fn check(path: &Path) -> Result<(), String> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => "does not exist".to_owned(),
        _ => format!("cannot be read: {error}"),
    };
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("is not a file".to_owned());
    }
    let (file, length) = (File::open(path).map_err(unreadable)?, metadata.len());
    let reaches = |end: u64| match end <= length {
        true => Ok(()),
        false => Err(format!("is truncated: it has {length} bytes, and needs at least {end}")),
    };
    let mut header = [0; HEADER_SIZE];
    file.read_at(&mut header, 0).map_err(unreadable)?;
    if !header.starts_with(MAGIC) {
        return Err("is not a plugin: it is not a shared library".to_owned());
    }
    reaches(HEADER_SIZE as u64)?;
    if header[4] != CLASS_64 {
        return Err("is not a 64-bit library".to_owned());
    }
    let table_at = u64::from_ne_bytes(field(&header, 32));
    let mut table = vec![0; usize::from(u16::from_ne_bytes(field(&header, 56))) * SEGMENT_SIZE];
    reaches(table_at.saturating_add(table.len() as u64))?;
    file.read_exact_at(&mut table, table_at).map_err(unreadable)?;
    let ends = table.chunks(SEGMENT_SIZE).map(|segment| {
        let [offset, size] = [8, 32].map(|at| u64::from_ne_bytes(field(segment, at)));
        offset.saturating_add(size)
    });
    reaches(ends.max().unwrap_or(0))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}
