//! Reads and writes a file one run at a time, through a buffer of its own.
//!
//! Invariant: Mortise lends a buffer that is as long as all the runs together. `done` counts the
//! bytes of the runs so far, and no copy is longer than `room` or than the rest of its run.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;

use mortise_sdk::fbtl::{Channel, ChannelRef, Fbtl};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, SiteRef, system_error};
use mortise_sdk::{Buffer, ByteSize, Class, Host, Params, Result, Run, component};

component! {
    /// Moves bytes with `pread` and `pwrite`.
    fbtl, "template", priority = 60, open = |_: &Host, chunked: Chunked| Ok(chunked)
}

#[derive(Params)]
struct Chunked {
    /// The most that one system call moves.
    #[param(default = "1MiB", range = "1B..=1GiB")]
    chunk: ByteSize,
}

impl Fbtl for Chunked {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn attach(&self, _: &SiteRef, storage: &StorageRef) -> Result<ChannelRef> {
        let raw = storage.descriptor().ok_or_else(|| Class::IO.error("it has no descriptor"))?;
        // SAFETY: the storage keeps it open during this call.
        let own = unsafe { BorrowedFd::borrow_raw(raw) }.try_clone_to_owned();
        let file = own.map_err(|cause| system_error("share its descriptor", cause))?.into();
        Ok(ChannelRef::new(Mover { file, room: vec![0; self.chunk.0] }))
    }
}

struct Mover {
    file: File,
    room: Vec<u8>,
}

impl Channel for Mover {
    unsafe fn read(&mut self, runs: &[Run], into: &Buffer) -> Result<usize> {
        let mut done = 0;
        for run in runs {
            let start = done;
            while done < start + run.len {
                let len = self.room.len().min(start + run.len - done);
                let offset = run.displacement as u64 + (done - start) as u64;
                let read = self.file.read_at(&mut self.room[..len], offset);
                let len = read.map_err(|cause| system_error("read it", cause))?;
                if len == 0 {
                    return Ok(done);
                }
                // SAFETY: `into` is writable, and as long as all the runs.
                unsafe { into.write(done, self.room.as_ptr(), len) };
                done += len;
            }
        }
        Ok(done)
    }

    unsafe fn write(&mut self, runs: &[Run], data: &Buffer, _locked: bool) -> Result<()> {
        let mut done = 0;
        for run in runs {
            for start in (0..run.len).step_by(self.room.len()) {
                let len = self.room.len().min(run.len - start);
                // SAFETY: `data` is readable, and as long as all the runs.
                unsafe { data.read(done + start, self.room.as_mut_ptr(), len) };
                let offset = run.displacement as u64 + start as u64;
                let written = self.file.write_all_at(&self.room[..len], offset);
                written.map_err(|cause| system_error("write it", cause))?;
            }
            done += run.len;
        }
        Ok(())
    }
}
