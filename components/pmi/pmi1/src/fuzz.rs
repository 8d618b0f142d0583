//! What the fuzzer calls.

use crate::link::Reply;
use crate::{mapping, values};

/// Takes `bytes` as a launcher's reply, as a process mapping, and as the pieces of a value.
pub fn reply(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let reply = Reply(text.to_string());
    assert!(reply.check().is_ok() || reply.number::<u32>("value").is_err());
    assert!(mapping::parse(&text, 7).is_none_or(|nodes| nodes.len() == 7));
    let mut pieces = text.split(' ');
    let joined = values::join(|_| Ok(pieces.next().unwrap_or_default().into()));
    assert!(joined.unwrap_or_default().len() <= text.len());
}
