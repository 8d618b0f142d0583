//! The process through which daemons on other hosts are started.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::sys::endpoint::{Endpoint, Flow};
use crate::sys::process::Process;
use crate::sys::program::{Program, Start};

/// An ssh or srun process, with what it has printed on standard error.
pub struct Starter {
    name: String,
    process: Process,
    pub complaints: Option<Endpoint>,
    kept: Vec<u8>,
}

impl Starter {
    /// Runs `command`, and returns our end of its standard input and output.
    pub fn run(command: &[OsString]) -> io::Result<(Self, Endpoint)> {
        let (ours, theirs) = UnixStream::pair()?;
        let (complaints, stderr) = io::pipe()?;
        let descriptors = &[(theirs.as_fd(), 0), (theirs.as_fd(), 1), (stderr.as_fd(), 2)];
        let process = Program::tool(command)?.start(&Start { descriptors, ..Start::default() })?;
        let complaints = Some(Endpoint::new(complaints)?);
        let starter =
            Self { name: command[0].display().to_string(), process, complaints, kept: Vec::new() };
        Ok((starter, Endpoint::new(ours)?))
    }

    pub fn listen(&mut self) {
        let Some(complaints) = &mut self.complaints else { return };
        let flow = complaints.drain();
        self.kept.append(&mut complaints.received);
        self.kept.drain(..self.kept.len().saturating_sub(2048));
        if flow == Flow::Closed {
            self.complaints = None;
        }
    }

    /// Gives it a moment to end, and says how it did.
    pub fn obituary(&mut self) -> String {
        let exit = self.process.end_by(Instant::now() + Duration::from_secs(1));
        self.listen();
        format!("`{}` {exit}\n{}", self.name, String::from_utf8_lossy(&self.kept).trim())
    }

    pub fn stop(&self) {
        self.process.signal(libc::SIGTERM);
    }
}

impl AsFd for Starter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.process.as_fd()
    }
}
