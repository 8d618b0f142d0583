//! How a daemon that calls in over TCP and the head prove to each other that they know a secret.
//!
//! 1. The daemon sends a nonce.
//! 2. The head sends a nonce and its proof. So a wrong machine at one of the head's addresses (a
//!    `docker0` has the same one everywhere) is told apart, and learns nothing.
//! 3. The daemon sends its proof and its node's name.
//!
//! Every step has a fixed size, so a stranger cannot make us wait for, or store, more.

use std::io::{self, Read, Write};

use hmac_sha256::HMAC;

use crate::sys;

pub type Secret = [u8; 32];
type Nonce = [u8; 16];
type Proof = [u8; 32];

const NAME: usize = 256;

fn proof(secret: &Secret, role: &[u8], nonces: &[Nonce; 2]) -> Proof {
    HMAC::mac([role, nonces.as_flattened()].concat(), secret)
}

/// Takes the same time wherever the first difference is.
fn equal(a: &Proof, b: &Proof) -> bool {
    a.iter().zip(b).fold(0, |differences, (a, b)| std::hint::black_box(differences | (a ^ b))) == 0
}

/// The daemon's steps 1 and 2. Returns what it must send as step 3.
pub fn call(head: &mut (impl Read + Write), secret: &Secret, name: &str) -> io::Result<Vec<u8>> {
    let (mut nonces, mut theirs) = ([sys::random()?, Nonce::default()], Proof::default());
    head.write_all(&nonces[0])?;
    head.read_exact(&mut nonces[1])?;
    head.read_exact(&mut theirs)?;
    if !equal(&theirs, &proof(secret, b"head", &nonces)) {
        return Err(io::Error::other("something else answered"));
    }
    let mut name = name.as_bytes().to_vec();
    name.resize(NAME, 0);
    Ok([&proof(secret, &name, &nonces), &name[..]].concat())
}

/// The head's side of one call.
#[derive(Default)]
pub struct Answerer {
    nonces: Option<[Nonce; 2]>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    Send(Vec<u8>),
    /// It is the daemon of this node.
    Admit(String),
    Refuse,
}

impl Answerer {
    /// Takes the caller's next step off the front of `received`.
    pub fn advance(&mut self, secret: &Secret, received: &mut Vec<u8>) -> Step {
        let Some(nonces) = &self.nonces else {
            let Some(&theirs) = received.first_chunk() else { return Step::Wait };
            // A daemon says no more until it has seen our proof.
            let Some(ours) = sys::random().ok().filter(|_| received.len() == size_of::<Nonce>())
            else {
                return Step::Refuse;
            };
            received.clear();
            let nonces = self.nonces.insert([theirs, ours]);
            return Step::Send([&ours[..], &proof(secret, b"head", nonces)].concat());
        };
        let Some((theirs, rest)) = received.split_first_chunk() else { return Step::Wait };
        let Some(name) = rest.get(..NAME) else { return Step::Wait };
        if !equal(theirs, &proof(secret, name, nonces)) {
            return Step::Refuse;
        }
        let name = String::from_utf8_lossy(name).trim_end_matches('\0').to_owned();
        received.drain(..size_of::<Proof>() + NAME);
        Step::Admit(name)
    }
}
