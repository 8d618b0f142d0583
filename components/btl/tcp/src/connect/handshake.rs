//! Both ends prove that they know the listener's secret, which never crosses the wire.
//!
//! | From | Message |
//! |---|---|
//! | dialer | [`Hello`]: whom it wants, who it is, a nonce |
//! | listener | The challenge of [`mortise_auth`] |
//! | dialer | The response |
//! | listener | [`Ack`] |
//!
//! Until it has sent its ack, the listener may drop a slow connection without losing data: the
//! dialer starts again. A rank that seldom enters MPI would always be dropped, so the nonce ends in
//! a signature, and a signed hello has no deadline. A signature can be replayed, so it does not
//! replace the response.

use std::io::{self, ErrorKind, Read};
use std::time::Instant;

use mortise_auth::{Mac, Nonce};
use socket2::Socket;

use super::card::{Identity, take};
use crate::poller::Watched;

/// Its last byte is the version of the whole wire format.
const MAGIC: [u8; 8] = *b"MORTTCP2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub to: Identity,
    pub from: Identity,
    /// The dialer's index in its own table of peers. Within a job, all tables agree.
    pub place: u32,
    /// The number of the link that this connection is to be.
    pub link: u32,
    pub nonce: Nonce,
}

impl Hello {
    pub const LEN: usize = 64;

    pub fn encode(&self) -> Vec<u8> {
        let [place, link] = [self.place, self.link].map(u32::to_le_bytes);
        [&MAGIC[..], &self.to, &self.from, &place, &link, &self.nonce].concat()
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        take(bytes).filter(|magic| *magic == MAGIC)?;
        let (to, from, place) = (take(bytes)?, take(bytes)?, u32::from_le_bytes(take(bytes)?));
        Some(Self { to, from, place, link: u32::from_le_bytes(take(bytes)?), nonce: take(bytes)? })
    }

    /// Replaces the second half of the nonce by a signature of all that comes before.
    pub fn signed(mut self, secret: &[u8]) -> Self {
        self.nonce[8..].fill(0);
        let signature = mortise_auth::mac(secret, &[b"hello", &self.encode()]);
        self.nonce[8..].copy_from_slice(&signature[..8]);
        self
    }

    pub fn is_signed(&self, secret: &[u8]) -> bool {
        mortise_auth::equal(&self.nonce, &self.signed(secret).nonce)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    /// This is the link's connection.
    Accepted,
    /// The two dialled each other, and the other connection wins.
    Crossed,
    /// The listener has not yet heard of the dialer.
    Later,
}

impl Ack {
    pub fn decode(byte: u8) -> Option<Self> {
        [Self::Accepted, Self::Crossed, Self::Later].into_iter().find(|&it| it as u8 == byte)
    }
}

/// Gathers a message of known length, and reads no byte beyond it.
#[derive(Default)]
pub struct MessageReader(Vec<u8>);

impl MessageReader {
    /// The next `N` bytes, once all have come.
    pub fn receive<const N: usize>(&mut self, mut socket: &Socket) -> io::Result<Option<[u8; N]>> {
        let mut bytes = [0; N];
        match socket.read(&mut bytes[self.0.len()..]) {
            Ok(0) => return Err(io::Error::new(ErrorKind::ConnectionReset, "it hung up")),
            Ok(len) => self.0.extend(&bytes[self.0.len()..][..len]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(self.0[..].try_into().ok().inspect(|_| self.0.clear()))
    }
}

/// Sends a message of the handshake, for which a new socket always has room.
pub fn send_message(socket: &Socket, message: &[u8]) -> io::Result<()> {
    match socket.send_with_flags(message, libc::MSG_NOSIGNAL)? == message.len() {
        true => Ok(()),
        false => Err(ErrorKind::WriteZero.into()),
    }
}

/// An incoming connection, until it has proven the secret.
pub struct Unauthenticated {
    pub socket: Watched,
    /// None once it has sent a signed hello.
    pub deadline: Option<Instant>,
    reader: MessageReader,
    /// Its hello and the proof that it owes, once it has been challenged.
    challenged: Option<(Hello, Mac)>,
}

impl Unauthenticated {
    pub fn new(socket: Watched, deadline: Instant) -> Self {
        Self {
            socket,
            deadline: Some(deadline),
            reader: MessageReader::default(),
            challenged: None,
        }
    }

    /// Whether its hello was signed with the secret, which an outsider cannot do.
    pub fn has_signed_hello(&self) -> bool {
        self.deadline.is_none()
    }

    /// Gives its hello once it is authenticated. After an error it is to be dropped.
    pub fn advance(&mut self, us: &Identity, secret: &[u8]) -> io::Result<Option<Hello>> {
        if let Some((hello, expected)) = &self.challenged {
            let response = self.reader.receive::<{ size_of::<Mac>() }>(&self.socket)?;
            return response
                .map(|mac| mortise_auth::verify(expected, &mac).map(|()| *hello))
                .transpose();
        }
        if let Some(bytes) = self.reader.receive::<{ Hello::LEN }>(&self.socket)? {
            let hello = Hello::decode(&bytes).filter(|hello| mortise_auth::equal(&hello.to, us));
            let hello = hello.ok_or(ErrorKind::InvalidData)?;
            let (challenge, expected) = mortise_auth::challenge(secret, &bytes)?;
            send_message(&self.socket, &challenge)?;
            self.challenged = Some((hello, expected));
            self.deadline.take_if(|_| hello.is_signed(secret));
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::damage;

    const HELLO: Hello = Hello { to: [1; 16], from: [2; 16], place: 3, link: 1, nonce: [4; 16] };

    #[test]
    fn a_signature_needs_the_secret_and_covers_the_hello() {
        let signed = HELLO.signed(b"secret");
        assert!(signed.is_signed(b"secret") && !signed.is_signed(b"guess"));
        assert!(!Hello { place: 4, ..signed }.is_signed(b"secret"));
    }

    #[test]
    fn damage_anywhere_spoils_the_handshake() {
        let (challenge, _) = mortise_auth::challenge(b"secret", &HELLO.encode()).unwrap();
        let respond = |hello: Hello, challenge: &[u8]| {
            mortise_auth::respond(b"secret", &hello.encode(), challenge).ok()
        };
        assert_eq!(
            (HELLO.encode().len(), Hello::decode(&HELLO.encode())),
            (Hello::LEN, Some(HELLO))
        );
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            if let Some(hello) = Hello::decode(&damage(&mut random, &HELLO.encode())) {
                assert_eq!(respond(hello, &challenge).is_some(), hello == HELLO);
            }
            assert_eq!(respond(HELLO, &damage(&mut random, &challenge)), None);
        }
    }
}
