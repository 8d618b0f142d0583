//! Calling a port, at all of its addresses at once.
//!
//! A port says nothing until its owner accepts, so silence does not show that an address is wrong.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use mortise_abi::Class;
use mortise_auth::{Mac, Nonce};
use mortise_plugin::Result;
use socket2::Socket;

use super::port::{CHOSEN, HANDSHAKE_TIMEOUT, PortName, own_addresses, socket_for};
use super::stream::{Stream, readable};
use crate::progress::engine::Engine;

struct Call {
    address: SocketAddr,
    stream: Stream<Socket>,
    /// The response that the port owes, once it has been challenged.
    expected: Option<Mac>,
    started: Instant,
}

impl Call {
    fn start(address: SocketAddr) -> io::Result<Self> {
        let socket = socket_for(address.ip())?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(Self {
                address,
                stream: Stream::new(socket),
                expected: None,
                started: Instant::now(),
            }),
        }
    }

    /// Whether a port with too many callers may have dropped this call for being slow.
    fn was_too_slow(&self, error: &io::Error) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
            && self.started.elapsed() >= HANDSHAKE_TIMEOUT
    }

    fn advance(&mut self, name: &PortName) -> io::Result<bool> {
        if self.expected.is_none()
            && let Some(hello) = self.stream.try_take(size_of::<Nonce>())?
        {
            let (challenge, expected) = mortise_auth::challenge(&name.secret(), &hello)?;
            self.stream.send_short(&challenge)?;
            self.expected = Some(expected);
        }
        let Some(expected) = &self.expected else { return Ok(false) };
        let Some(response) = self.stream.try_take(size_of::<Mac>())? else { return Ok(false) };
        mortise_auth::verify(expected, &response)?;
        self.stream.send_short(&[CHOSEN]).map(|()| true)
    }
}

pub(super) fn dial(
    engine: &Engine,
    name: &PortName,
    timeout: Option<Duration>,
) -> Result<Stream<Socket>> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let (mut calls, mut failures) = (Vec::new(), Vec::new());
    for address in candidates(name).map(|ip| SocketAddr::new(ip, name.number)) {
        match Call::start(address) {
            Ok(call) => calls.push(call),
            Err(error) => failures.push(format!("{address}: {error}")),
        }
    }
    while !calls.is_empty() {
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(Class::PORT.error("nobody accepted at the port before the `timeout`"));
        }
        let wanted: Vec<_> = calls.iter().map(|call| readable(&call.stream.socket)).collect();
        engine.await_any(&wanted, deadline);
        for mut call in std::mem::take(&mut calls) {
            match call.advance(name) {
                Ok(true) => return Ok(call.stream),
                Ok(false) => calls.push(call),
                Err(error) if call.was_too_slow(&error) => match Call::start(call.address) {
                    Ok(call) => calls.push(call),
                    Err(error) => failures.push(format!("{}: {error}", call.address)),
                },
                Err(error) => failures.push(format!("{}: {error}", call.address)),
            }
        }
    }
    Err(Class::PORT
        .error("cannot connect to the port")
        .because(failures.join("; "))
        .help("it may have been closed, or its name may be from an earlier run"))
}

/// An address that this machine has too leads where loopback does.
fn candidates(name: &PortName) -> impl Iterator<Item = IpAddr> {
    let has_loopback = name.addresses.iter().any(IpAddr::is_loopback);
    let own = own_addresses().ok().filter(|_| has_loopback).unwrap_or_default();
    name.addresses.iter().copied().filter(move |ip| ip.is_loopback() || !own.contains(ip))
}
