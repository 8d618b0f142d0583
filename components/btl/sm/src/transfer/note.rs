//! The frames that two btls send each other about their transfers. A header is a few words.

#![forbid(unsafe_code)]

use mortise_ring::single_copy::Direction;
use mortise_sdk::btl::{Client, Completion};

use super::Cut;
use super::memory::Key;
use super::slot::Ticket;
use super::way::Way;

const WORD: usize = size_of::<u64>();
const MAX_WORDS: usize = 7 + Key::WORDS;

/// Asks a target to take part in a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub ticket: Ticket,
    pub way: Way,
    /// As the target sees it.
    pub direction: Direction,
    pub cut: Cut,
    pub at_target: u64,
    /// The registration of the target's data, if that has gaps. `at_target` then counts its bytes.
    pub scattered: Option<u64>,
    /// `None` if the data is scattered there, or must not be copied directly.
    pub at_origin: Option<u64>,
    pub origin_key: Option<Key>,
    /// For the target to report if it has taken all units.
    pub released: Option<Completion>,
    pub is_timed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    Request(Request),
    /// The next unit of a get, which the target has claimed. It follows the header.
    Unit {
        ticket: Ticket,
        is_far: bool,
    },
    /// The next unit of a put, for the target to claim and then to write at `address`.
    Put {
        ticket: Ticket,
        address: u64,
        is_timed: bool,
    },
    /// The origin has taken units of a pull itself, and no longer reads the target's memory.
    Released(Completion),
    /// The target is in MPI again, too late for a transfer.
    Late,
    /// It fills room that was reserved in vain.
    Void,
}

mod kind {
    pub const REQUEST: u8 = 1;
    pub const UNIT: u8 = 2;
    pub const PUT: u8 = 3;
    pub const RELEASED: u8 = 4;
    pub const LATE: u8 = 5;
    pub const VOID: u8 = 6;
}

mod flag {
    pub const TIMED: u8 = 1;
    pub const WRITES: u8 = 2;
    pub const RELEASES: u8 = 4;
    pub const HAS_KEY: u8 = 8;
    pub const FAR: u8 = 16;
    pub const SCATTERED: u8 = 32;
}

/// A header as it travels. The first word holds its kind, flags, a way, a client and a 32-bit number.
pub struct Encoded {
    words: [[u8; WORD]; MAX_WORDS],
    count: usize,
}

impl Encoded {
    fn new(bytes: [u8; 4], number: u32) -> Self {
        let first = u64::from(u32::from_le_bytes(bytes)) | u64::from(number) << 32;
        Self { words: Default::default(), count: 0 }.with([first])
    }

    fn with(mut self, words: impl IntoIterator<Item = u64>) -> Self {
        for word in words {
            self.words[self.count] = word.to_le_bytes();
            self.count += 1;
        }
        self
    }

    pub fn bytes(&self) -> &[u8] {
        self.words[..self.count].as_flattened()
    }
}

fn word_of(Ticket { slot, serial }: Ticket) -> u64 {
    u64::from(slot) | u64::from(serial) << 32
}

fn ticket_of(word: u64) -> Ticket {
    Ticket { slot: word as u32, serial: (word >> 32) as u32 }
}

/// Takes words off the front of a frame.
fn take<const N: usize>(frame: &mut &[u8]) -> Option<[u64; N]> {
    let (words, _) = frame.split_off(..N * WORD)?.as_chunks();
    Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
}

impl Note {
    pub fn encode(&self) -> Encoded {
        let set = |flag: u8, is_set: bool| flag * u8::from(is_set);
        match *self {
            Self::Request(it) => {
                let Completion { client, token } = it.released.unwrap_or_default();
                let flags = set(flag::TIMED, it.is_timed)
                    | set(flag::WRITES, it.direction == Direction::Write)
                    | set(flag::RELEASES, it.released.is_some())
                    | set(flag::SCATTERED, it.scattered.is_some())
                    | set(flag::HAS_KEY, it.origin_key.is_some());
                Encoded::new([kind::REQUEST, flags, it.way as u8, client.0], it.cut.unit as u32)
                    .with([word_of(it.ticket), it.cut.len as u64, token])
                    .with([it.at_target, it.at_origin.unwrap_or(0)])
                    .with(it.scattered)
                    .with(it.origin_key.into_iter().flat_map(Key::to_words))
            }
            Self::Unit { ticket, is_far } => {
                Encoded::new([kind::UNIT, set(flag::FAR, is_far), 0, 0], 0).with([word_of(ticket)])
            }
            Self::Put { ticket, address, is_timed } => {
                Encoded::new([kind::PUT, set(flag::TIMED, is_timed), 0, 0], 0)
                    .with([word_of(ticket), address])
            }
            Self::Released(Completion { client, token }) => {
                Encoded::new([kind::RELEASED, 0, 0, client.0], 0).with([token])
            }
            Self::Late => Encoded::new([kind::LATE, 0, 0, 0], 0),
            Self::Void => Encoded::new([kind::VOID, 0, 0, 0], 0),
        }
    }

    /// Splits a frame into its header and its data.
    pub fn decode(mut frame: &[u8]) -> Option<(Self, &[u8])> {
        let [first] = take(&mut frame)?;
        let [kind, flags, way, client] = (first as u32).to_le_bytes();
        let (has, client) = (|flag: u8| flags & flag != 0, Client(client));
        let note = match kind {
            kind::REQUEST => {
                let [ticket, len, token, at_target, at_origin] = take(&mut frame)?;
                Self::Request(Request {
                    ticket: ticket_of(ticket),
                    way: *Way::ALL.get(usize::from(way))?,
                    direction: if has(flag::WRITES) { Direction::Write } else { Direction::Read },
                    cut: Cut::new(len as usize, (first >> 32) as usize)?,
                    at_target,
                    scattered: match has(flag::SCATTERED) {
                        true => Some(take(&mut frame).map(|[id]| id)?),
                        false => None,
                    },
                    at_origin: (at_origin != 0).then_some(at_origin),
                    origin_key: match has(flag::HAS_KEY) {
                        true => Some(Key::from_words(take(&mut frame)?)),
                        false => None,
                    },
                    released: has(flag::RELEASES).then_some(Completion { client, token }),
                    is_timed: has(flag::TIMED),
                })
            }
            kind::UNIT => take(&mut frame)
                .map(|[ticket]| Self::Unit { ticket: ticket_of(ticket), is_far: has(flag::FAR) })?,
            kind::PUT => {
                let [ticket, address] = take(&mut frame)?;
                Self::Put { ticket: ticket_of(ticket), address, is_timed: has(flag::TIMED) }
            }
            kind::RELEASED => {
                take(&mut frame).map(|[token]| Self::Released(Completion { client, token }))?
            }
            kind::LATE => Self::Late,
            kind::VOID => Self::Void,
            _ => return None,
        };
        Some((note, frame))
    }
}
