//! The frames that the hosts of two peers exchange.

#![forbid(unsafe_code)]

use mortise_abi::btl::{BtlRef, Client};
use mortise_abi::{Class, Peer};
use mortise_plugin::{Error, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Message {
    Request(Request),
    Signal(Signal),
}

/// The receiver of bulk data asks for one stripe of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The client of the whole transfer, and its name for it.
    pub transfer: (u8, u64),
    pub offset: usize,
    pub len: usize,
    pub link: usize,
    /// The name under which the btl expects the stripe.
    pub stripe: usize,
}

/// What is said over the spare btl while the preferred one is silent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Signal {
    Ping,
    Pong,
    /// The sender has not used the preferred btl, and will not until it has the answer.
    ProposeSpare,
    Agree,
    /// The sender has used the preferred btl already.
    Refuse,
}

impl Message {
    pub fn decode(frame: &[u8]) -> Option<Self> {
        postcard::from_bytes(frame).ok()
    }

    /// False if the btl has no room now.
    pub fn send(self, btl: &BtlRef, to: Peer) -> Result<bool> {
        let mut frame = [0; 64];
        let frame = postcard::to_slice(&self, &mut frame).expect("no message is longer");
        btl.send_bytes(to, Client::HOST, frame)
    }
}

pub fn malformed(from: Peer) -> Error {
    Class::INTERN.error(format!("{from} said something about its links that makes no sense here"))
}
