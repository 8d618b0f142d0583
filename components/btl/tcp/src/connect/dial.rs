//! Calls one peer, at each of its addresses if need be.
//!
//! An address that accepts and then says nothing may be another program, or the peer itself while
//! it computes. So it is never given up; the next address is just tried beside it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use mortise_auth::Challenge;
use mortise_sdk::{Error, Result};

use super::card::Identity;
use super::handshake::{self, Ack, Hello, MessageReader};
use super::{Local, sockets};
use crate::LinkId;
use crate::poller::{Source, Watched};

/// The head start of one address over the next.
const STAGGER: Duration = Duration::from_millis(200);
/// How often an address is tried that hangs up on a prompt hello.
const TRIES: u32 = 4;

pub struct Dial {
    link: LinkId,
    /// The address to call from, if the link is to use a certain network.
    from: Option<IpAddr>,
    identity: Identity,
    secret: Vec<u8>,
    /// On one machine the first address is the peer's for sure, so the others wait for it to fail.
    one_at_a_time: bool,
    untried: VecDeque<Target>,
    attempts: Vec<Attempt>,
    next_start: Instant,
    failures: Vec<String>,
    /// The peer's own call won, and is on its way.
    crossed: bool,
}

#[derive(Clone, Copy)]
struct Target {
    address: SocketAddr,
    tries_left: u32,
    not_before: Instant,
}

struct Attempt {
    target: Target,
    socket: Watched,
    started: Instant,
    hello: Hello,
    reader: MessageReader,
    awaits: Awaits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaits {
    Connection,
    Challenge,
    Ack,
}

impl Dial {
    pub fn new(
        link: LinkId,
        identity: Identity,
        secret: Vec<u8>,
        (from, addresses): (Option<IpAddr>, Vec<SocketAddr>),
        one_at_a_time: bool,
    ) -> Self {
        let now = Instant::now();
        let target = |address| Target { address, tries_left: TRIES, not_before: now };
        Self {
            link,
            from,
            identity,
            secret,
            one_at_a_time,
            untried: addresses.into_iter().map(target).collect(),
            attempts: Vec::new(),
            next_start: now,
            failures: Vec::new(),
            crossed: false,
        }
    }

    /// Whether the peer may accept a connection of ours at any moment.
    pub fn awaits_ack(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.awaits == Awaits::Ack)
    }

    /// Does what can be done now, and gives the connection once the peer has accepted one.
    pub fn advance(&mut self, local: &Local) -> Result<Option<Watched>> {
        loop {
            if let Some(socket) = self.advance_attempts(local) {
                return Ok(Some(socket));
            }
            if self.crossed {
                return Ok(None);
            }
            let start = self.next_attempt_time();
            if start.is_some_and(|start| start <= Instant::now()) {
                self.start_attempt(local)?;
                continue;
            }
            if start.is_none() && self.attempts.is_empty() {
                return Err(Error::other(format!("btl/tcp cannot connect to {}", self.link.peer))
                    .because(self.failures.join("\n"))
                    .help(
                        "if that rank is alive, let a firewall pass the ports from \
                         btl_tcp_port_min_v4 on, or name a network in btl_tcp_if_include",
                    ));
            }
            let connecting = self.attempts.iter().filter(|it| it.awaits == Awaits::Connection);
            let timeouts = connecting.map(|it| it.started + local.params.connect_timeout);
            if let Some(time) = timeouts.chain(start).min() {
                local.poller.wake_by(time).map_err(super::system_failure)?;
            }
            return Ok(None);
        }
    }

    fn next_attempt_time(&self) -> Option<Instant> {
        let not_before = self.untried.front()?.not_before;
        if self.attempts.is_empty() {
            return Some(not_before);
        }
        (!self.one_at_a_time && !self.awaits_ack()).then(|| not_before.max(self.next_start))
    }

    fn start_attempt(&mut self, local: &Local) -> Result<()> {
        let Some(target) = self.untried.pop_front() else { return Ok(()) };
        self.next_start = Instant::now() + STAGGER;
        match Attempt::start(target, self, local) {
            Ok(attempt) => self.attempts.push(attempt),
            Err(error) if sockets::is_out_of_descriptors(&error) => {
                return Err(sockets::out_of_descriptors());
            }
            Err(error) => self.failures.push(format!("{}: {error}", target.address)),
        }
        Ok(())
    }

    fn advance_attempts(&mut self, local: &Local) -> Option<Watched> {
        let mut attempts = std::mem::take(&mut self.attempts).into_iter();
        while let Some(mut attempt) = attempts.next() {
            match attempt.advance(&self.secret, local) {
                Ok(Some(Ack::Accepted)) => return Some(attempt.socket),
                Ok(Some(Ack::Crossed)) => self.crossed = true,
                Ok(Some(Ack::Later)) => self.retry_first(attempt.target),
                // The address is the peer's. Setting the rest aside keeps proofs to one at a time.
                Ok(None) if attempt.awaits == Awaits::Ack => {
                    let others = self.attempts.drain(..).chain(attempts);
                    self.untried.extend(others.map(|other| other.target));
                    self.attempts.push(attempt);
                    break;
                }
                Ok(None) => self.attempts.push(attempt),
                Err(error) => self.note_failure(&attempt, &error, local),
            }
        }
        None
    }

    fn retry_first(&mut self, target: Target) {
        self.untried.push_front(Target { not_before: Instant::now() + STAGGER / 10, ..target });
    }

    /// A hang-up may only mean that we were too slow for the peer, or that it has too many pending connections.
    fn note_failure(&mut self, attempt: &Attempt, error: &io::Error, local: &Local) {
        let Target { address, tries_left, .. } = attempt.target;
        let hung_up = matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe);
        let was_slow = attempt.started.elapsed() >= local.params.handshake_timeout;
        if hung_up && attempt.awaits == Awaits::Ack {
            self.retry_first(attempt.target);
        } else if hung_up && was_slow {
            self.untried.push_back(attempt.target);
        } else if hung_up && tries_left > 1 {
            let not_before = Instant::now() + STAGGER;
            self.untried.push_back(Target { address, tries_left: tries_left - 1, not_before });
        } else {
            self.failures.push(format!("{address}: {error}"));
        }
    }
}

impl Attempt {
    fn start(target: Target, dial: &Dial, local: &Local) -> io::Result<Self> {
        let socket = sockets::create(target.address, &local.params)?;
        if let Some(from) = dial.from {
            socket.bind(&SocketAddr::new(from, 0).into())?;
        }
        match socket.connect(&target.address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let (to, from, place) = (dial.identity, local.card.identity, local.host.me().0);
        let hello =
            Hello { to, from, place, link: dial.link.number, nonce: mortise_auth::random()? };
        Ok(Self {
            target,
            socket: local.poller.watch(socket, Source::Dial(dial.link))?,
            started: Instant::now(),
            hello: hello.signed(&dial.secret),
            reader: MessageReader::default(),
            awaits: Awaits::Connection,
        })
    }

    fn advance(&mut self, secret: &[u8], local: &Local) -> io::Result<Option<Ack>> {
        let unauthenticated =
            || io::Error::other("what answers there does not know the job's secret");
        match self.awaits {
            Awaits::Connection => {
                match handshake::send_message(&self.socket, &self.hello.encode()) {
                    Ok(()) => self.awaits = Awaits::Challenge,
                    Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                    Err(_) if self.started.elapsed() < local.params.connect_timeout => {}
                    Err(_) => return Err(io::Error::other("no answer in btl_tcp_connect_timeout")),
                }
                self.socket.want_writable(self.awaits == Awaits::Connection)?;
            }
            Awaits::Challenge => {
                if let Some(challenge) =
                    self.reader.receive::<{ size_of::<Challenge>() }>(&self.socket)?
                {
                    let proof = mortise_auth::respond(secret, &self.hello.encode(), &challenge)
                        .map_err(|_| unauthenticated())?;
                    self.awaits = Awaits::Ack;
                    handshake::send_message(&self.socket, &proof)?;
                }
            }
            Awaits::Ack => {
                if let Some([byte]) = self.reader.receive(&self.socket)? {
                    return Ack::decode(byte).map(Some).ok_or_else(unauthenticated);
                }
            }
        }
        Ok(None)
    }
}
