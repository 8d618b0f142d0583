//! What the fuzzer calls.

use crate::wire::Header;

/// A frame that is accepted says the same once it is written again, and to the quick decoder.
pub fn frame(bytes: &[u8]) {
    let decoded = Header::decode(bytes);
    if let Some((header, payload)) = decoded {
        assert_eq!(Header::decode(&[header.encode().bytes(), payload].concat()), decoded);
    }
    if let Some((envelope, data)) = Header::decode_whole(bytes) {
        assert_eq!(decoded, Some((Header::Eager { envelope, len: data.len() as u32 }, data)));
    }
}
