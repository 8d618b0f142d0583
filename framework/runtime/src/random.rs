//! Numbers that other processes cannot guess.

use mortise_plugin::{Error, Result};
use rustix::rand::{GetRandomFlags, getrandom};

/// Bytes for a secret, a challenge or a name.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom(&mut bytes, GetRandomFlags::empty())
        .map_err(|cause| Error::other("cannot get random numbers").because(cause))?;
    Ok(bytes)
}
