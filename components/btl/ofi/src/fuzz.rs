//! What the fuzzer calls.

use crate::contacts::{join_card, split_card};
use crate::frames::{HEADER, Header};

/// Takes `bytes` as a frame, and as a card.
pub fn wire(bytes: &[u8]) {
    let header = Header::decode(bytes);
    assert_eq!(header.is_some(), bytes.len() >= HEADER);
    assert_eq!(
        header.as_ref().and_then(|header| Header::decode(&header.encode().concat())),
        header
    );
    if let Some((words, network, name)) = split_card(bytes) {
        assert_eq!(join_card(words, network, name), bytes);
    }
}
