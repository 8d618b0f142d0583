//! What a process learns of others: contact cards and the names of ports.

use super::port::PortName;
use crate::process::card::Card;

/// Whatever is accepted as either is written in a way that gives it back.
pub fn contact(bytes: &[u8]) {
    if let Ok(card) = Card::decode(bytes) {
        assert_eq!(Card::decode(&card.encode()).ok(), Some(card));
    }
    if let Ok(name) = PortName::parse(&String::from_utf8_lossy(bytes)) {
        assert!(PortName::parse(&name.to_string()).is_ok_and(|again| again == name));
    }
}
