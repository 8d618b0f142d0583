//! Each rank's abstract datagram socket. It receives the node's file, and then is the doorbell.
//!
//! Anyone on the machine can write to it, so a datagram counts only with the node's [`Token`].
//! Any other is just a needless wake-up.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use mortise_plugin::{Error, Result};
use rustix::io::Errno;
use rustix::net;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::process::sys::random;

/// The random number in a socket's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address(pub u64);

impl Address {
    fn name(self) -> SocketAddrUnix {
        let name = format!("mortise.{:016x}", self.0);
        SocketAddrUnix::new_abstract_name(name.as_bytes()).expect("the name is short")
    }
}

/// Random bytes that the node's ranks learn through their launcher. They may be of different users.
pub(crate) type Token = [u8; 16];

/// A datagram from a rank of this job.
pub(crate) struct Datagram {
    pub from: Address,
    pub file: Option<OwnedFd>,
}

pub(crate) struct NodeSocket {
    fd: OwnedFd,
    address: Address,
}

impl NodeSocket {
    pub fn bind() -> Result<Self> {
        let address = Address(u64::from_ne_bytes(random()?));
        let bind = || {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let fd = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
            net::bind(&fd, &address.name())?;
            Ok(Self { fd, address })
        };
        bind().map_err(|cause: Errno| Error::other("cannot open a local socket").because(cause))
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// Sends this socket's address, and perhaps a file. `Ok(false)` means try again later.
    pub fn send(&self, to: Address, token: &Token, file: Option<BorrowedFd<'_>>) -> Result<bool> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let from = self.address.0.to_ne_bytes();
        let parts = [IoSlice::new(&from), IoSlice::new(token)];
        match net::sendmsg_addr(&self.fd, &to.name(), &parts, &mut control, SendFlags::NOSIGNAL) {
            Ok(_) => Ok(true),
            Err(Errno::AGAIN | Errno::INTR | Errno::TOOMANYREFS) => Ok(false),
            Err(cause) => {
                Err(Error::other("cannot reach another rank of this node").because(cause))
            }
        }
    }

    /// The next datagram with the token, if one is waiting.
    pub fn receive(&self, token: &Token) -> Option<Datagram> {
        loop {
            let (mut from, mut received) = ([0; 8], Token::default());
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let parts = &mut [IoSliceMut::new(&mut from), IoSliceMut::new(&mut received)];
            net::recvmsg(&self.fd, parts, &mut control, RecvFlags::CMSG_CLOEXEC).ok()?;
            let file = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut files) => files.next(),
                _ => None,
            });
            if mortise_auth::equal(&received, token) {
                return Some(Datagram { from: Address(u64::from_ne_bytes(from)), file });
            }
        }
    }

    pub fn ring(&self, sleeper: Address) {
        // A full queue already wakes it, and a rank that has gone needs no waking.
        let _ = net::sendto(&self.fd, &[0], SendFlags::NOSIGNAL, &sleeper.name());
    }

    pub fn drain(&self) {
        while net::recv(&self.fd, &mut [0; 1], RecvFlags::empty()).is_ok() {}
    }
}

impl AsFd for NodeSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
