//! Mutual challenge-response authentication. The shared secret never crosses the wire.
//!
//! 1. The initiator sends a *hello*: any bytes that include a fresh [`Nonce`].
//! 2. The responder sends the [`Challenge`] from [`challenge`], which proves that it has the secret.
//! 3. The initiator sends the [`Mac`] from [`respond`], which the responder checks with [`verify`].
//!
//! The caller does the I/O.

#![forbid(unsafe_code)]

use std::io;

use hmac_sha256::HMAC;
use rustix::rand::{GetRandomFlags, getrandom};
use subtle::ConstantTimeEq;

/// Random bytes that are used once.
pub type Nonce = [u8; 16];
/// An HMAC-SHA-256.
pub type Mac = [u8; 32];
/// The responder's nonce, then its MAC of the hello and that nonce.
pub type Challenge = [u8; size_of::<Nonce>() + size_of::<Mac>()];

const INITIATOR: &[u8] = b"initiator";
const RESPONDER: &[u8] = b"responder";

/// Bytes from the kernel's random generator, for a secret or a nonce.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    const { assert!(N <= 256, "a longer request may be cut short") };
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(bytes)
}

/// The MAC of the concatenation of `parts`.
pub fn mac(secret: &[u8], parts: &[&[u8]]) -> Mac {
    HMAC::mac(parts.concat(), secret)
}

/// Compares in constant time.
#[inline]
pub fn equal(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

/// The responder's answer to `hello`, and the response that it must get back.
pub fn challenge(secret: &[u8], hello: &[u8]) -> io::Result<(Challenge, Mac)> {
    let nonce: Nonce = random()?;
    let mut challenge: Challenge = [0; _];
    challenge[..nonce.len()].copy_from_slice(&nonce);
    challenge[nonce.len()..].copy_from_slice(&mac(secret, &[RESPONDER, hello, &nonce]));
    Ok((challenge, mac(secret, &[INITIATOR, hello, &nonce])))
}

/// The initiator's response. Fails unless `challenge` was made for `hello` with the same secret.
pub fn respond(secret: &[u8], hello: &[u8], challenge: &[u8]) -> io::Result<Mac> {
    let (nonce, proof) = challenge.split_at_checked(size_of::<Nonce>()).unwrap_or_default();
    verify(&mac(secret, &[RESPONDER, hello, nonce]), proof)?;
    Ok(mac(secret, &[INITIATOR, hello, nonce]))
}

/// Fails unless the peer sent the `expected` MAC.
pub fn verify(expected: &Mac, received: &[u8]) -> io::Result<()> {
    match equal(expected, received) {
        true => Ok(()),
        false => Err(io::Error::other("it does not know the secret")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_answers_a_challenge_and_only_that_one() {
        let (sent, expected) = challenge(b"secret", b"hello").unwrap();
        assert_eq!(respond(b"secret", b"hello", &sent).ok(), Some(expected));
        assert!(respond(b"guess", b"hello", &sent).is_err());
        assert!(respond(b"secret", b"other", &sent).is_err());
        assert!((0..sent.len()).all(|len| respond(b"secret", b"hello", &sent[..len]).is_err()));
        assert_ne!(challenge(b"secret", b"hello").unwrap().1, expected, "a replay");
        assert!(verify(&expected, &sent[16..]).is_err(), "a reflection");
    }
}
