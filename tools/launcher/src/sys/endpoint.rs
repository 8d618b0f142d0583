//! Our end of a pipe or socket, which never blocks.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// The most that one read takes.
pub const CHUNK: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Bytes came.
    Moved,
    Idle,
    Closed,
}

#[derive(Debug)]
pub struct Endpoint {
    fd: OwnedFd,
    /// What has been read and not yet taken.
    pub received: Vec<u8>,
    unsent: VecDeque<u8>,
    /// Whether a poller is waiting for room to write.
    pub(super) awaits_writable: bool,
}

impl Endpoint {
    pub fn new(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        let fd = fd.into();
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(Self { fd, received: Vec::new(), unsent: VecDeque::new(), awaits_writable: false })
    }

    /// Reads once.
    pub fn fill(&mut self) -> Flow {
        match rustix::io::read(&self.fd, &mut [MaybeUninit::uninit(); CHUNK]) {
            Err(Errno::AGAIN | Errno::INTR) => Flow::Idle,
            Ok(([], _)) | Err(_) => Flow::Closed,
            Ok((bytes, _)) => {
                self.received.extend_from_slice(bytes);
                Flow::Moved
            }
        }
    }

    /// Reads what is there now. It gives up after more than a pipe holds, so that a writer that
    /// never pauses cannot keep us here.
    pub fn drain(&mut self) -> Flow {
        self.fill_up_to(1 << 20)
    }

    /// Reads about as much as one read of a full pipe gives. A terminal gives only 4 KiB at a time.
    pub fn fill_chunk(&mut self) -> Flow {
        self.fill_up_to(CHUNK - 1)
    }

    fn fill_up_to(&mut self, more: usize) -> Flow {
        let enough = self.received.len() + more;
        loop {
            match self.fill() {
                Flow::Moved if self.received.len() <= enough => {}
                flow => return flow,
            }
        }
    }

    /// Whether the other end is closed. It reads nothing.
    pub fn has_hung_up(&self) -> bool {
        let mut asked = [PollFd::new(&self.fd, PollFlags::empty())];
        poll(&mut asked, Some(&Timespec::default())).is_ok()
            && asked[0].revents().contains(PollFlags::HUP)
    }

    pub fn queue(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.queue(bytes);
        self.flush();
    }

    /// Writes what fits. Bytes for a peer that is gone are dropped: reading will tell of that.
    pub fn flush(&mut self) -> Flow {
        while !self.unsent.is_empty() {
            match rustix::io::write(&self.fd, self.unsent.as_slices().0) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => return Flow::Idle,
                Err(_) => {
                    self.unsent.clear();
                    return Flow::Closed;
                }
            }
        }
        Flow::Moved
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
