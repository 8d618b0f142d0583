//! Waiting for descriptors.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::endpoint::Endpoint;

/// A descriptor to wait for, or nothing.
pub type Interest<'a> = Option<(BorrowedFd<'a>, PollFlags)>;

pub fn readable(fd: &impl AsFd) -> Interest<'_> {
    Some((fd.as_fd(), PollFlags::IN))
}

pub fn writable(fd: &impl AsFd) -> Interest<'_> {
    Some((fd.as_fd(), PollFlags::OUT))
}

/// Sleeps until one of a few descriptors is ready, a signal comes or the deadline passes.
/// Unlike epoll this takes regular files, which standard input and output may be.
pub fn wait<const N: usize>(interests: [Interest<'_>; N], deadline: Option<Instant>) -> [bool; N] {
    let polled = interests.iter().flatten().map(|(fd, flags)| PollFd::new(fd, *flags));
    let mut polled: Vec<_> = polled.collect();
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let left = left.and_then(|left| Timespec::try_from(left).ok());
    // An interruption leaves nothing marked as ready.
    let _ = rustix::event::poll(&mut polled, left.as_ref());
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    interests.map(|interest| interest.is_some() && ready.next() == Some(true))
}

/// The earliest of some deadlines.
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}

pub fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

/// Many descriptors as one, each known by a token. Closing a descriptor removes it.
#[derive(Debug)]
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn watch(&self, fd: impl AsFd, token: usize) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, EventData::new_u64(token as u64), EventFlags::IN)?)
    }

    pub fn forget(&self, fd: impl AsFd) {
        epoll::delete(&self.0, fd).expect("the descriptor is watched");
    }

    /// Also waits for room to write exactly while a watched endpoint has a backlog.
    pub fn follow_backlog(&self, endpoint: &mut Endpoint, token: usize) {
        let wanted = endpoint.backlog() > 0;
        if std::mem::replace(&mut endpoint.awaits_writable, wanted) != wanted {
            let flags = if wanted { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            epoll::modify(&self.0, endpoint, EventData::new_u64(token as u64), flags)
                .expect("the endpoint is watched");
        }
    }

    /// The tokens of some descriptors that are ready now.
    pub fn ready(&self) -> Vec<usize> {
        let mut events = [MaybeUninit::<epoll::Event>::uninit(); 64];
        match epoll::wait(&self.0, &mut events, Some(&Timespec::default())) {
            Ok((events, _)) => events.iter().map(|event| { event.data }.u64() as usize).collect(),
            Err(_) => Vec::new(),
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
