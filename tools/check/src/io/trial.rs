//! One rank's file in a case.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use mortise_datatype::Predefined;
use mortise_mca as mca;
use mortise_plugin::Result;
use mortise_runtime::coll::Collective;
use mortise_runtime::file::{AccessMode, Direction, File, Position, Together};
use mortise_runtime::{Comm, Info, Runtime};
use mortise_simulator::memory::{Memory, Shape, Surroundings};

use super::view::View;
use crate::case::Case;
use crate::data;
use crate::harness::Harness;

pub(super) struct Trial<'a> {
    pub runtime: &'a Runtime,
    pub case: &'a Case,
    pub path: PathBuf,
    pub me: usize,
    pub ranks: usize,
    /// The byte at which the case's part of the file begins.
    pub start: usize,
    comm: Comm,
    info: Info,
    bytes: Shape,
}

impl<'a> Trial<'a> {
    /// Unless it `insists`, other components stand behind the one under test.
    pub fn new(harness: &'a Harness<'_>, case: &'a Case, insists: bool) -> Result<Self> {
        let (comm, mut info) = (harness.communicator(case)?, Info::default());
        if insists {
            info.set(&harness.subject.framework, &harness.subject.name);
        }
        for hint in ["cb_buffer_size", "cb_nodes"].into_iter().filter(|hint| case.number(hint) > 0)
        {
            info.set(hint, &case.number(hint).to_string());
        }
        Ok(Self {
            runtime: harness.runtime()?,
            case,
            path: harness.path(&comm),
            me: comm.rank() as usize,
            ranks: comm.size() as usize,
            start: case.number("start"),
            bytes: Shape::contiguous(Predefined::Byte, 1)?,
            comm,
            info,
        })
    }

    pub fn open(&self, mode: AccessMode) -> Result<File> {
        self.open_at(&self.path, mode)
    }

    pub fn open_at(&self, path: &Path, mode: AccessMode) -> Result<File> {
        File::open(&self.comm, path.as_os_str().as_bytes(), mode, &self.info)
    }

    /// Whether opening has failed only because the component declines. A selection that finds
    /// nobody leaves no record, so this opens the file with all others behind the component.
    pub fn is_declined(&self, harness: &Harness<'_>, mode: AccessMode) -> Result<bool> {
        let mut info = self.info.clone();
        info.set(&harness.subject.framework, "");
        let opened = File::open(&self.comm, self.path.as_os_str().as_bytes(), mode, &info);
        let Ok(file) = opened else { return Ok(false) };
        file.close()?;
        let verdicts = harness.verdicts(self.runtime);
        Ok(verdicts.iter().any(|verdict| matches!(verdict, mca::Verdict::Declined(_))))
    }

    /// Deletes the file, on this rank alone.
    pub fn delete(&self) -> Result<()> {
        File::delete(self.runtime.comm_self(), self.path.as_os_str().as_bytes(), &self.info)
    }

    pub fn barrier(&self) -> Result<()> {
        self.comm.collective(&Collective::barrier())
    }

    /// The view must be one of bytes.
    pub fn write(&self, file: &File, at: Position, together: Together, bytes: &[u8]) -> Result<()> {
        let memory = Memory::one(bytes.len(), &self.bytes, Surroundings::default());
        memory.write(0, bytes);
        // SAFETY: the access ends in this call.
        let written = file.access(Direction::Write, at, together, unsafe { memory.whole() }?)?.len;
        assert!(written == bytes.len(), "a write moved {written} bytes of {}", bytes.len());
        Ok(())
    }

    /// Up to `len` bytes. The view must be one of bytes.
    pub fn read(
        &self,
        file: &File,
        at: Position,
        together: Together,
        len: usize,
    ) -> Result<Vec<u8>> {
        let memory = Memory::one(len, &self.bytes, Surroundings::default());
        // SAFETY: the access ends in this call.
        let read = file.access(Direction::Read, at, together, unsafe { memory.whole() }?)?.len;
        assert!(read <= len && memory.require_blank_gaps().is_ok(), "a read overran its buffer");
        Ok(memory.read(0)[..read].to_vec())
    }

    /// Makes the case's part of the file these many bytes, which `label` chooses.
    pub fn fill(&self, file: &File, len: usize, label: usize) -> Result<Vec<u8>> {
        let bytes = data::bytes([self.case.number("seed"), label], len);
        file.resize(self.start as i64)?;
        View::plain(Predefined::Byte, self.start).set(file)?;
        self.write(file, Position::At(0), Together::No, if self.me == 0 { &bytes } else { &[] })?;
        file.sync().map(|()| bytes)
    }

    /// The case's part of the file. Two faults could cancel out, so the disk must agree if the file is there.
    pub fn content(&self, file: &File) -> Result<Vec<u8>> {
        file.sync()?;
        View::plain(Predefined::Byte, self.start).set(file)?;
        let (size, start) = (file.size()? as usize, self.start);
        let len = size.checked_sub(start).filter(|len| *len <= data::MAX_BYTES / 2);
        let len = len.unwrap_or_else(|| {
            panic!("the file has {size} bytes, though its data starts at {start}")
        });
        let bytes = self.read(file, Position::At(0), Together::No, len + 1)?;
        assert!(bytes.len() == len, "a read gave {} bytes where the file has {len}", bytes.len());
        if let Some(disk) = std::fs::File::open(&self.path).ok().filter(|_| self.me == 0) {
            let mut stored = vec![0; len];
            let is_equal = disk.read_exact_at(&mut stored, start as u64).is_ok() && stored == bytes;
            assert!(is_equal, "a read differs from what is on the disk");
        }
        self.barrier().map(|()| bytes)
    }
}

/// Panics unless `found` is `expected`. Both begin at the case's start.
pub(super) fn require(found: &[u8], expected: &[u8]) {
    let (len, right) = (found.len(), expected.len());
    assert!(len == right, "the file has {len} bytes, not {right}");
    if found != expected
        && let Some(at) = found.iter().zip(expected).position(|(found, expected)| found != expected)
    {
        panic!("byte {at} of the file is {:#x}, not {:#x}", found[at], expected[at]);
    }
}
