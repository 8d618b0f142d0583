//! The launcher's standard input, read no faster than the rank takes it.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;

use crate::hosts::HostId;
use crate::protocol::Down;
use crate::sys::endpoint::CHUNK;
use crate::sys::poller::{self, Interest};

#[derive(Default)]
pub struct Input {
    /// The host of the rank that reads it; `None` at the end.
    host: Option<HostId>,
    in_flight: bool,
    /// In the background, reading a terminal would stop us. Nothing tells us when that changes.
    look_again_at: Option<Instant>,
}

impl Input {
    pub fn new(host: Option<HostId>) -> Self {
        Self { host, ..Self::default() }
    }

    pub fn interest(&self) -> Interest<'static> {
        let wanted = self.host.is_some() && !self.in_flight && self.look_again_at.is_none();
        wanted.then_some((rustix::stdio::stdin(), PollFlags::IN))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.look_again_at
    }

    pub fn resume(&mut self) {
        self.in_flight = false;
    }

    pub fn progress(&mut self, ready: bool) -> Option<Down> {
        self.look_again_at.take_if(|at| poller::has_passed(Some(*at)));
        let host = self.host.filter(|_| ready)?;
        let foreground = || rustix::termios::tcgetpgrp(io::stdin());
        if io::stdin().is_terminal() && foreground().is_ok_and(|g| g != rustix::process::getpgrp())
        {
            self.look_again_at = Some(Instant::now() + Duration::from_millis(250));
            return None;
        }
        let mut bytes = Vec::with_capacity(CHUNK);
        match rustix::io::read(io::stdin(), rustix::buffer::spare_capacity(&mut bytes)) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            Ok(0) | Err(_) => self.host = None,
            Ok(_) => self.in_flight = true,
        }
        Some(Down::Input { host, bytes })
    }
}
