//! A port: a TCP listener whose name holds a secret.
//!
//! The handshake is that of [`mortise_auth`], with the port as the initiator. The caller, which may
//! have tried several addresses, then sends [`CHOSEN`] on the connection that it keeps.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use mortise_abi::Class;
use mortise_auth::{Challenge, Nonce};
use mortise_plugin::Result;
use socket2::{Domain, Socket, Type};

use super::stream::{Stream, readable};
use crate::process::sys::random;
use crate::progress::engine::Engine;

pub(super) const CHOSEN: u8 = 1;

/// Some launchers publish no longer name. Addresses that do not fit are left out.
const MAX_NAME: usize = 180;

/// The most handshakes at once. The others wait in the kernel's queue.
const MAX_CALLERS: usize = 64;

/// After this long an unauthenticated caller is dropped, if another is waiting.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Written `mortise:SECRET:NUMBER:ADDRESS,...`.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct PortName {
    secret: u128,
    pub number: u16,
    pub addresses: Vec<IpAddr>,
}

impl PortName {
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            let mut fields = text.trim().strip_prefix("mortise:")?.splitn(3, ':');
            Some(Self {
                secret: u128::from_str_radix(fields.next()?, 16).ok()?,
                number: fields.next()?.parse().ok()?,
                addresses: fields
                    .next()?
                    .split(',')
                    .map(|ip| ip.parse().ok())
                    .collect::<Option<_>>()?,
            })
        };
        parse().ok_or_else(|| {
            Class::PORT
                .error("port_name is not the name of a port")
                .help("pass the whole text that MPI_Open_port gave")
        })
    }

    pub fn secret(&self) -> [u8; 16] {
        self.secret.to_le_bytes()
    }
}

impl Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(IpAddr::to_string).collect();
        write!(f, "mortise:{:032x}:{}:{}", self.secret, self.number, addresses.join(","))
    }
}

/// The addresses of this machine's links that are up, loopback first.
pub(super) fn own_addresses() -> io::Result<Vec<IpAddr>> {
    let mut interfaces = if_addrs::get_if_addrs()?;
    interfaces.retain(|it| it.is_oper_up() && !(it.ip().is_ipv6() && it.is_link_local()));
    let mut addresses: Vec<_> = interfaces.iter().map(|it| it.ip()).collect();
    addresses.sort_by_key(|ip| (ip.is_ipv6(), !ip.is_loopback()));
    Ok(addresses)
}

pub(super) struct Port {
    pub name: PortName,
    listener: Socket,
    /// Oldest first. They stay from one accept to the next.
    callers: RefCell<Vec<Caller>>,
}

struct Caller {
    stream: Stream<Rc<Socket>>,
    /// What we sent it. `None` once it is authenticated.
    hello: Option<Nonce>,
    since: Instant,
}

impl Port {
    pub fn open(engine: &Engine) -> Result<Self> {
        let only = engine.process.params.port_address()?;
        let secret = u128::from_le_bytes(random()?);
        let open = || -> io::Result<_> {
            let listener = match only {
                Some(address) => listen(address)?,
                None => listen(Ipv6Addr::UNSPECIFIED.into())
                    .or_else(|_| listen(Ipv4Addr::UNSPECIFIED.into()))?,
            };
            let bound = listener.local_addr()?.as_socket().ok_or(ErrorKind::Unsupported)?;
            let mut addresses = only.map_or_else(own_addresses, |address| Ok(vec![address]))?;
            addresses.retain(|ip| ip.is_ipv4() || bound.is_ipv6());
            if only.is_none() && addresses.contains(&Ipv4Addr::LOCALHOST.into()) {
                addresses.retain(|ip| *ip != Ipv6Addr::LOCALHOST);
            }
            let mut name = PortName { secret, number: bound.port(), addresses };
            while name.to_string().len() > MAX_NAME {
                name.addresses.pop();
            }
            match name.addresses.is_empty() {
                true => Err(io::Error::other("no network interface is up")),
                false => Ok(Self { name, listener, callers: RefCell::default() }),
            }
        };
        open().map_err(|cause| Class::PORT.error("cannot open a port").because(cause))
    }

    /// A caller that has proven the secret. If there is none yet, this waits until there may be
    /// one, or until `also` is readable.
    pub fn next_caller(
        &self,
        engine: &Engine,
        also: Option<BorrowedFd<'_>>,
    ) -> Result<Option<Stream<Rc<Socket>>>> {
        let failure = |cause| Class::PORT.error("cannot accept a connection").because(cause);
        // Answers come first: they may have lain unread since the last accept.
        if let Some(stream) = self.advance_handshakes() {
            return Ok(Some(stream));
        }
        let full_until = self.admit().map_err(failure)?;
        // Another thread may accept at this port meanwhile, and drop a caller.
        let sockets: Vec<_> =
            self.callers.borrow().iter().map(|caller| caller.stream.socket.clone()).collect();
        let listener = full_until.is_none().then(|| self.listener.as_fd());
        let others: Vec<_> = listener.into_iter().chain(also).collect();
        let wanted: Vec<_> =
            sockets.iter().map(readable).chain(others.iter().map(readable)).collect();
        engine.await_any(&wanted, full_until);
        Ok(None)
    }

    /// Takes each handshake as far as it goes, until one completes.
    fn advance_handshakes(&self) -> Option<Stream<Rc<Socket>>> {
        let (mut callers, mut index) = (self.callers.borrow_mut(), 0);
        while index < callers.len() {
            match callers[index].advance(&self.name) {
                Ok(true) => return Some(callers.remove(index).stream),
                Ok(false) => index += 1,
                Err(error) => {
                    tracing::debug!("dropping a caller at a port: {error}");
                    callers.remove(index);
                }
            }
        }
        None
    }

    /// Greets new callers. If there is no room for more, it says until when.
    fn admit(&self) -> io::Result<Option<Instant>> {
        let mut callers = self.callers.borrow_mut();
        loop {
            let is_full = callers.len() == MAX_CALLERS;
            let unauthenticated = callers.iter().position(|caller| caller.hello.is_some());
            let since = unauthenticated.map_or_else(Instant::now, |index| callers[index].since);
            if is_full && since.elapsed() < HANDSHAKE_TIMEOUT {
                return Ok(Some(since + HANDSHAKE_TIMEOUT));
            }
            let socket = match self.listener.accept() {
                Ok((socket, _)) => socket,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => return Err(error),
            };
            if let Some(index) = unauthenticated.filter(|_| is_full) {
                callers.remove(index);
            }
            let hello: Nonce = mortise_auth::random()?;
            let stream = Stream::new(Rc::new(socket));
            if stream.send_short(&hello).is_ok() {
                callers.push(Caller { stream, hello: Some(hello), since: Instant::now() });
            }
        }
    }
}

impl Caller {
    fn advance(&mut self, name: &PortName) -> io::Result<bool> {
        if let Some(hello) = self.hello {
            let Some(challenge) = self.stream.try_take(size_of::<Challenge>())? else {
                return Ok(false);
            };
            self.stream.send_short(&mortise_auth::respond(&name.secret(), &hello, &challenge)?)?;
            self.hello = None;
        }
        Ok(self.stream.try_take(size_of_val(&CHOSEN))?.is_some())
    }
}

/// A socket that never blocks and sends at once. Those that a listener accepts also send at once.
pub(super) fn socket_for(address: IpAddr) -> io::Result<Socket> {
    let domain = if address.is_ipv4() { Domain::IPV4 } else { Domain::IPV6 };
    let socket = Socket::new(domain, Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true).map(|()| socket)
}

fn listen(address: IpAddr) -> io::Result<Socket> {
    let socket = socket_for(address)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&SocketAddr::new(address, 0).into())?;
    socket.listen(i32::MAX).map(|()| socket)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn only_a_silent_caller_loses_its_place_between_rare_accepts() {
        let listener = listen(Ipv4Addr::LOCALHOST.into()).unwrap();
        let address = listener.local_addr().unwrap().as_socket().unwrap();
        let name = PortName { secret: 7, number: address.port(), addresses: vec![address.ip()] };
        let port = Port { name, listener, callers: RefCell::default() };
        let mut calls: Vec<_> =
            (0..=MAX_CALLERS).map(|_| TcpStream::connect(address).unwrap()).collect();
        while port.admit().unwrap().is_none() {}
        let mut hello = Nonce::default();
        calls[0].read_exact(&mut hello).unwrap();
        calls[0]
            .write_all(&mortise_auth::challenge(&port.name.secret(), &hello).unwrap().0)
            .unwrap();
        port.callers.borrow_mut().iter_mut().for_each(|caller| caller.since -= HANDSHAKE_TIMEOUT);

        while port.callers.borrow()[0].hello.is_some() {
            assert!(port.advance_handshakes().is_none());
        }
        port.admit().unwrap();
        assert_eq!(calls[1].read_to_end(&mut Vec::new()).unwrap(), hello.len());
        calls[0].write_all(&[CHOSEN]).unwrap();
        while port.advance_handshakes().is_none() {}
        assert_eq!(port.callers.borrow().len(), MAX_CALLERS - 1);
    }
}
