//! A trace: a folder with a file for each rank, which `mortise record` writes and the simulator replays.
//!
//! A file is [`MAGIC`], the format's version in four bytes, and then blocks. A block is its length and
//! its CRC-32, in four bytes each, and then whole values in postcard's encoding. The first value is
//! the [`Header`], the others are [`Event`]s, and the last is [`Event::End`]. Fixed-width numbers are
//! little-endian.

#![forbid(unsafe_code)]

mod event;
mod read;
mod write;

use std::path::{Path, PathBuf};

pub use self::event::{Collective, Envelope, Event, Form, Header, Ranks, Root, Side, Team};
pub use self::read::Reader;
pub use self::write::{Writer, block};

/// What every file starts with.
pub const MAGIC: [u8; 8] = *b"MORTRACE";

/// The version of the format.
pub const VERSION: u32 = 1;

/// The most ranks in a trace.
pub const MAX_RANKS: u32 = 1 << 22;

/// The most bytes in a message or in a block of a collective.
pub const MAX_BYTES: u64 = 1 << 40;

/// The file of `rank` in a trace's `folder`.
pub fn file(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("rank-{rank}.trace"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> (Vec<Event>, Vec<u8>) {
        let envelope = Envelope { context: 0, source: 1, tag: 7 };
        let mut events = vec![Event::Function("MPI_Send".into()), Event::Context(u64::MAX)];
        for index in 0..3000 {
            events.extend([
                Event::Call { function: 0, computed: index },
                Event::Send { request: 2, envelope, to: 0, bytes: 4096, synchronous: false },
                Event::Wait { request: 2 },
            ]);
        }
        events.push(Event::End { computed: 5 });
        (events.clone(), written(&events))
    }

    fn written(events: &[Event]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, Header { rank: 1, ranks: 2 }).unwrap();
        events.iter().for_each(|event| writer.write(event).unwrap());
        bytes
    }

    fn read(bytes: &[u8]) -> Result<Vec<Event>, String> {
        Reader::new(bytes).and_then(Iterator::collect).map_err(|error| error.to_string())
    }

    #[test]
    fn events_come_back_and_a_send_takes_16_bytes() {
        let (events, bytes) = sample();
        assert_eq!(read(&bytes), Ok(events));
        assert!(bytes.len() < 3000 * 16, "{}", bytes.len());
    }

    #[test]
    fn no_cut_or_changed_byte_goes_unnoticed() {
        let (_, bytes) = sample();
        for at in (0..40).chain((40..bytes.len()).step_by(997)).chain([bytes.len() - 1]) {
            assert!(read(&bytes[..at]).unwrap_err().contains("cut short"), "{at}");
            let mut changed = bytes.clone();
            changed[at] ^= 0x10;
            assert!(read(&changed).is_err(), "{at}");
        }
        let newer = [&MAGIC[..], &2u32.to_le_bytes()].concat();
        assert!(read(&newer).unwrap_err().contains("version 2"));
        assert!(read(&[&bytes[..], &[0]].concat()).unwrap_err().contains("follows its end"));
    }

    #[test]
    fn an_event_names_only_what_exists() {
        let twice = Team { context: 0, local: Ranks::of([1, 0, 1]), remote: Ranks::default() };
        for event in [Event::Call { function: 0, computed: 0 }, Event::Team(twice)] {
            let error = read(&written(&[event, Event::End { computed: 0 }])).unwrap_err();
            assert!(error.contains("event 1"), "{error}");
        }
    }

    #[test]
    fn any_list_of_ranks_comes_back() {
        for ranks in [&[][..], &[3], &[9, 6, 3, 0], &[0, 1, 2, 8, 9, 10, 5]] {
            assert_eq!(Vec::from_iter(Ranks::of(ranks.iter().copied()).iter()), ranks);
        }
    }
}
