//! What the fuzzer calls.

use mortise_sdk::Buffer;
use mortise_sdk::btl::{Client, Completion};

use crate::connect::card::Card;
use crate::connect::handshake::Hello;
use crate::stream::incoming::Incoming;
use crate::stream::{Arrival, RecvBuffer, Transfer};

/// Takes `bytes` as a card, as a hello, and as a stream whose first byte says how it is cut.
pub fn wire(bytes: &[u8]) {
    assert!(Card::decode(bytes).is_none_or(|card| card.encode() == bytes));
    assert!(Hello::decode(bytes).is_none_or(|hello| bytes.starts_with(&hello.encode())));
    if let Some((&cut, stream)) = bytes.split_first() {
        assert_eq!(read(stream, usize::from(cut) + 1), read(stream, usize::MAX));
    }
}

/// The frames of `stream`, and the memory around a named buffer, up to the first fault.
fn read(stream: &[u8], piece: usize) -> (Vec<Vec<u8>>, [u8; 20]) {
    let (mut memory, mut frames) = ([0xaa; 20], Vec::new());
    let (mut incoming, mut recv_buffer) = (Incoming::default(), RecvBuffer::default());
    let buffer = Buffer::contiguous(memory[4..].as_mut_ptr(), 12);
    // SAFETY: `memory` outlives `incoming`.
    incoming
        .expect(unsafe { Transfer::new(&buffer, 0, Completion { client: Client(0), token: 0 }) });
    'stream: for piece in stream.chunks(piece) {
        incoming.enter(&mut recv_buffer);
        recv_buffer.push(piece);
        while let Some(arrival) = incoming.next(&mut recv_buffer).transpose() {
            match arrival {
                Ok(Arrival::Frame(_, range)) => frames.push(recv_buffer.get(range).to_vec()),
                Ok(Arrival::Filled(_)) => {}
                Err(_) => break 'stream,
            }
        }
        incoming.leave(&mut recv_buffer);
    }
    assert_eq!([&memory[..4], &memory[16..]], [[0xaa; 4]; 2]);
    (frames, memory)
}
