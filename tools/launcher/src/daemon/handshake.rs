//! How a daemon that calls in over TCP and the head prove to each other that they know a secret.
//!
//! It is the handshake of [`mortise_auth`], which the daemon initiates. The head proves itself
//! first, so a wrong machine at one of its addresses (a `docker0` has the same one everywhere) learns
//! nothing. The daemon's response is bound to its node's name, which follows it.
//!
//! Every message has a fixed size, so an unauthenticated peer cannot make us store more.

use std::io::{self, Read, Write};

use mortise_auth::{Challenge, Mac, Nonce};

pub type Secret = [u8; 32];

const NAME: usize = 256;

/// The daemon's side. Returns the last message, which it sends on the connection that it keeps.
pub fn call(head: &mut (impl Read + Write), secret: &Secret, name: &str) -> io::Result<Vec<u8>> {
    let (hello, mut challenge): (Nonce, Challenge) = (mortise_auth::random()?, [0; _]);
    head.write_all(&hello)?;
    head.read_exact(&mut challenge)?;
    let response = mortise_auth::respond(secret, &hello, &challenge)?;
    let mut name = name.as_bytes().to_vec();
    name.resize(NAME, 0);
    Ok([&mortise_auth::mac(&response, &[&name]), &name[..]].concat())
}

/// The head's side of one call.
#[derive(Default)]
pub struct Responder {
    expected: Option<Mac>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    Send(Vec<u8>),
    /// It is the daemon of this node.
    Admit(String),
    Refuse,
}

impl Responder {
    /// Takes the caller's next step off the front of `received`.
    pub fn advance(&mut self, secret: &Secret, received: &mut Vec<u8>) -> Step {
        let Some(expected) = &self.expected else {
            if received.len() != size_of::<Nonce>() {
                // A daemon sends no more than its hello until it has seen our challenge.
                return if received.len() < size_of::<Nonce>() { Step::Wait } else { Step::Refuse };
            }
            let Ok((challenge, expected)) = mortise_auth::challenge(secret, received) else {
                return Step::Refuse;
            };
            received.clear();
            self.expected = Some(expected);
            return Step::Send(challenge.into());
        };
        let Some((theirs, rest)) = received.split_at_checked(size_of::<Mac>()) else {
            return Step::Wait;
        };
        let Some(name) = rest.get(..NAME) else { return Step::Wait };
        if !mortise_auth::equal(theirs, &mortise_auth::mac(expected, &[name])) {
            return Step::Refuse;
        }
        let name = String::from_utf8_lossy(name).trim_end_matches('\0').to_owned();
        received.drain(..size_of::<Mac>() + NAME);
        Step::Admit(name)
    }
}
