//! One epoll descriptor for all sockets and a timer.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use mortise_sdk::Peer;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use socket2::Socket;

use crate::LinkId;

/// What a descriptor is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Connection(LinkId),
    Dial(LinkId),
    /// An incoming connection that is not yet authenticated, by its serial number.
    Unauthenticated(u32),
    Listener(u32),
    Timer,
}

impl Source {
    fn pack(self) -> EventData {
        let (kind, number, index) = match self {
            Self::Connection(link) => (0, link.number, link.peer.0),
            Self::Dial(link) => (1, link.number, link.peer.0),
            Self::Unauthenticated(serial) => (2, 0, serial),
            Self::Listener(index) => (3, 0, index),
            Self::Timer => (4, 0, 0),
        };
        EventData::new_u64(kind << 48 | u64::from(number) << 32 | u64::from(index))
    }

    fn unpack(data: EventData) -> Self {
        let index = data.u64() as u32;
        let link = LinkId { peer: Peer(index), number: u32::from((data.u64() >> 32) as u16) };
        match data.u64() >> 48 {
            0 => Self::Connection(link),
            1 => Self::Dial(link),
            2 => Self::Unauthenticated(index),
            3 => Self::Listener(index),
            _ => Self::Timer,
        }
    }
}

/// A descriptor with work. An error or a hang-up counts as readable.
pub struct Ready {
    pub source: Source,
    pub readable: bool,
    pub writable: bool,
}

pub struct Poller {
    epoll: OwnedFd,
    timer: OwnedFd,
    alarm: Cell<Option<Instant>>,
    /// How many sockets wait for room to write.
    writers: Cell<usize>,
}

impl Poller {
    pub fn new() -> io::Result<Rc<Self>> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        epoll::add(&epoll, &timer, Source::Timer.pack(), EventFlags::IN)?;
        Ok(Rc::new(Self { epoll, timer, alarm: Cell::new(None), writers: Cell::new(0) }))
    }

    pub fn descriptor(&self) -> i32 {
        self.epoll.as_raw_fd()
    }

    pub fn has_writers(&self) -> bool {
        self.writers.get() > 0
    }

    /// Reports `source` whenever `socket` is readable.
    pub fn watch(self: &Rc<Self>, socket: Socket, source: Source) -> io::Result<Watched> {
        epoll::add(&self.epoll, &socket, source.pack(), EventFlags::IN)?;
        Ok(Watched { socket, poller: self.clone(), source, wants_writable: false })
    }

    /// Reports [`Source::Timer`] at `time` or before. Whoever is not yet due then asks again.
    pub fn wake_by(&self, time: Instant) -> io::Result<()> {
        if self.alarm.get().is_some_and(|alarm| alarm <= time) {
            return Ok(());
        }
        self.alarm.set(Some(time));
        // A time of zero would stop the timer.
        let wait = time.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
        let it_value = Timespec::try_from(wait).map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        Ok(())
    }

    /// Waits until something is ready, but not beyond `deadline`. Returns whether anything is.
    pub fn wait_until(&self, deadline: Instant) -> bool {
        let left = deadline.checked_duration_since(Instant::now());
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        let mut wanted = [PollFd::new(&self.epoll, PollFlags::IN)];
        left.is_some_and(|left| poll(&mut wanted, Some(&left)) == Ok(1))
    }

    /// Appends what is ready now.
    pub fn collect(&self, ready: &mut VecDeque<Ready>) -> io::Result<()> {
        let mut events = [MaybeUninit::uninit(); 64];
        let events = match epoll::wait(&self.epoll, &mut events, Some(&Timespec::default())) {
            Ok((events, _)) => events,
            Err(Errno::INTR) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        for &mut epoll::Event { flags, data, .. } in events {
            let source = Source::unpack(data);
            if source == Source::Timer {
                rustix::io::read(&self.timer, &mut [0; 8])?;
                self.alarm.set(None);
            }
            let (readable, writable) = (flags != EventFlags::OUT, flags.contains(EventFlags::OUT));
            ready.push_back(Ready { source, readable, writable });
        }
        Ok(())
    }
}

/// A socket that is in the poller's set for as long as it lives.
pub struct Watched {
    socket: Socket,
    poller: Rc<Poller>,
    source: Source,
    wants_writable: bool,
}

impl Watched {
    pub fn rename(&mut self, source: Source) -> io::Result<()> {
        self.source = source;
        self.update()
    }

    /// Sets whether room to write is reported too.
    pub fn want_writable(&mut self, wanted: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.wants_writable, wanted) == wanted {
            return Ok(());
        }
        self.poller.writers.update(|count| if wanted { count + 1 } else { count - 1 });
        self.update()
    }

    fn update(&self) -> io::Result<()> {
        let spare = if self.wants_writable { EventFlags::OUT } else { EventFlags::empty() };
        let data = self.source.pack();
        Ok(epoll::modify(&self.poller.epoll, &self.socket, data, EventFlags::IN | spare)?)
    }
}

impl Deref for Watched {
    type Target = Socket;

    fn deref(&self) -> &Socket {
        &self.socket
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.poller.writers.update(|count| count - usize::from(self.wants_writable));
        // Closing is not enough while a forked child holds a copy.
        let _ = epoll::delete(&self.poller.epoll, &self.socket);
    }
}
