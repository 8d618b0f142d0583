//! Both ends prove that they know the listener's secret, which never crosses the wire.
//!
//! | From | Message |
//! |---|---|
//! | dialer | [`Hello`]: whom it wants, who it is, a nonce |
//! | listener | [`Challenge`]: a nonce, and its HMAC of the hello and that nonce |
//! | dialer | [`Proof`]: its own HMAC of the two |
//! | listener | [`Verdict`] |
//!
//! The listener has the last word, so it may drop a slow connection at any time before that
//! without losing data: the dialer then starts again. But a rank that seldom enters MPI would never
//! get through so. Its nonce therefore ends in a signature, and the listener waits without limit
//! for the proof of a signed hello. That is all that the signature earns, since it can be replayed.

use std::io::{self, ErrorKind, Read};

use hmac_sha256::HMAC;
use rustix::rand::{GetRandomFlags, getrandom};
use socket2::Socket;

use super::card::{Identity, take};

/// Its last byte is the version of the whole wire format.
const MAGIC: [u8; 8] = *b"MORTTCP1";
const LISTENER: &[u8] = b"listener";
const DIALER: &[u8] = b"dialer";
const GREETER: &[u8] = b"greeter";

type Nonce = [u8; 16];
pub type Proof = [u8; 32];
pub type Challenge = [u8; 48];

pub fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(bytes)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub to: Identity,
    pub from: Identity,
    /// The dialer's place in its own table of peers, which within a job is that in every table.
    pub place: u32,
    pub nonce: Nonce,
}

impl Hello {
    pub const LEN: usize = 60;

    pub fn encode(&self) -> Vec<u8> {
        [&MAGIC[..], &self.to, &self.from, &self.place.to_le_bytes(), &self.nonce].concat()
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        take(bytes).filter(|magic| *magic == MAGIC)?;
        let (to, from, place) = (take(bytes)?, take(bytes)?, u32::from_le_bytes(take(bytes)?));
        Some(Self { to, from, place, nonce: take(bytes)? })
    }

    /// Replaces the second half of the nonce by a signature of all that comes before.
    pub fn signed(mut self, secret: &[u8]) -> Self {
        self.nonce[8..].fill(0);
        let signature = self.sign(GREETER, secret, &[]);
        self.nonce[8..].copy_from_slice(&signature[..8]);
        self
    }

    pub fn is_signed(&self, secret: &[u8]) -> bool {
        same(&self.nonce, &self.signed(secret).nonce)
    }

    /// The listener's challenge, and the proof that it must get back.
    pub fn challenge(&self, secret: &[u8], nonce: Nonce) -> (Challenge, Proof) {
        let mut challenge = [0; _];
        challenge[..16].copy_from_slice(&nonce);
        challenge[16..].copy_from_slice(&self.sign(LISTENER, secret, &nonce));
        (challenge, self.sign(DIALER, secret, &nonce))
    }

    /// The dialer's proof, if the challenge shows that the listener knows the secret.
    pub fn answer(&self, secret: &[u8], challenge: &Challenge) -> Option<Proof> {
        let (nonce, signature) = challenge.split_at(16);
        same(signature, &self.sign(LISTENER, secret, nonce))
            .then(|| self.sign(DIALER, secret, nonce))
    }

    fn sign(&self, role: &[u8], secret: &[u8], nonce: &[u8]) -> Proof {
        HMAC::mac([role, &self.encode(), nonce].concat(), secret)
    }
}

/// Compares in a time that does not tell where the two differ.
pub fn same(a: &[u8], b: &[u8]) -> bool {
    let difference = a.iter().zip(b).fold(0, |bits, (a, b)| std::hint::black_box(bits | (a ^ b)));
    a.len() == b.len() && difference == 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// This is the pair's connection.
    Accepted,
    /// The two dialled each other, and the other connection wins.
    Crossed,
    /// The listener has not yet heard of the dialer.
    Later,
}

impl Verdict {
    pub fn decode(byte: u8) -> Option<Self> {
        [Self::Accepted, Self::Crossed, Self::Later].into_iter().find(|&it| it as u8 == byte)
    }
}

/// Gathers a message of known length, and reads no byte beyond it.
#[derive(Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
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
pub fn say(socket: &Socket, message: &[u8]) -> io::Result<()> {
    match socket.send_with_flags(message, libc::MSG_NOSIGNAL)? == message.len() {
        true => Ok(()),
        false => Err(ErrorKind::WriteZero.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    const HELLO: Hello = Hello { to: [1; 16], from: [2; 16], place: 3, nonce: [4; 16] };

    #[test]
    fn only_the_secret_answers_a_challenge_and_only_that_one() {
        let (challenge, proof) = HELLO.challenge(b"secret", [5; 16]);
        assert_eq!(HELLO.answer(b"secret", &challenge), Some(proof));
        assert_eq!(HELLO.answer(b"guess", &challenge), None);
        assert_ne!(HELLO.challenge(b"secret", [6; 16]).1, proof, "a replay");
        assert_ne!(challenge[16..], proof, "a reflection");
        let signed = HELLO.signed(b"secret");
        assert!(signed.is_signed(b"secret") && !signed.is_signed(b"guess"));
        assert!(!Hello { place: 4, ..signed }.is_signed(b"secret"));
    }

    #[test]
    fn damage_anywhere_spoils_the_handshake() {
        let (challenge, _) = HELLO.challenge(b"secret", [5; 16]);
        assert_eq!(
            (HELLO.encode().len(), Hello::decode(&HELLO.encode())),
            (Hello::LEN, Some(HELLO))
        );
        let mut random = Random::new(2);
        for _ in 0..1000 {
            if let Some(hello) = Hello::decode(&random.damage(&HELLO.encode())) {
                assert_eq!(hello.answer(b"secret", &challenge).is_some(), hello == HELLO);
            }
            if let Ok(damaged) = random.damage(&challenge).try_into() {
                assert_eq!(HELLO.answer(b"secret", &damaged), None);
            }
        }
    }
}
