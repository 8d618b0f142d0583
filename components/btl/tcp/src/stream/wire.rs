//! What precedes each piece of a connection's stream: a kind, a client and a length in eight
//! bytes, and for bulk data eight more with the buffer's name. Numbers are little-endian.

use mortise_sdk::btl::Client;

/// No frame is longer, whatever the sender's parameters.
pub const MAX_FRAME: usize = 8 << 20;
pub const SHORT_HEADER: usize = 8;
pub const LONG_HEADER: usize = 16;

const FRAME: u8 = 1;
const FRAME_IN_BURST: u8 = 2;
const CHUNK: u8 = 3;
const GOODBYE: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    /// With `in_burst`, the sender's kernel may hold later frames until this one is acknowledged.
    Frame { client: Client, len: usize, in_burst: bool },
    /// The next `len` bytes of a named buffer.
    Chunk { client: Client, len: usize, name: u64 },
    /// The sender has finalised.
    Goodbye,
}

impl Header {
    /// Only a chunk's header goes beyond the first [`SHORT_HEADER`] bytes.
    #[inline]
    pub fn encode(self) -> [u8; LONG_HEADER] {
        let (kind, client, len, name) = match self {
            Self::Frame { client, len, in_burst: false } => (FRAME, client.0, len, 0),
            Self::Frame { client, len, in_burst: true } => (FRAME_IN_BURST, client.0, len, 0),
            Self::Chunk { client, len, name } => (CHUNK, client.0, len, name),
            Self::Goodbye => (GOODBYE, 0, 0, 0),
        };
        let first = u64::from(kind) | u64::from(client) << 8 | (len as u64) << 16;
        (u128::from(first) | u128::from(name) << 64).to_le_bytes()
    }

    /// The header at the start of `bytes`, if all of it is there.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, String> {
        let Some((first, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        let (client, len) = (Client(first[1]), (u64::from_le_bytes(*first) >> 16) as usize);
        Ok(match first[0] {
            kind @ (FRAME | FRAME_IN_BURST) if len <= MAX_FRAME => {
                Some(Self::Frame { client, len, in_burst: kind == FRAME_IN_BURST })
            }
            CHUNK => (rest.first_chunk()).map(|name| Self::Chunk {
                client,
                len,
                name: u64::from_le_bytes(*name),
            }),
            GOODBYE => Some(Self::Goodbye),
            kind => return Err(format!("it sent a piece of kind {kind} and {len} bytes")),
        })
    }
}
