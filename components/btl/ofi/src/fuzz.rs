//! What the fuzzer calls.

use crate::contacts::split_card;
use crate::frames::{HEADER, Header};

/// Takes `bytes` as a frame, and as a card.
pub fn wire(bytes: &[u8]) {
    let header = Header::decode(bytes);
    assert_eq!(header.is_some(), bytes.len() >= HEADER);
    assert_eq!(
        header.as_ref().and_then(|header| Header::decode(&header.encode().concat())),
        header
    );
    if let Some((identity, network, name)) = split_card(bytes) {
        assert_eq!([&identity.to_le_bytes(), network.as_bytes(), b"\0", name].concat(), bytes);
    }
}
