//! The files of a trace: as they are, and as the events behind a right checksum.

#![no_main]

use mortise_trace::{Header, Reader, Writer, block};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut framed = Vec::new();
    Writer::new(&mut framed, Header { rank: 1, ranks: 100 }).unwrap();
    framed.extend(block(bytes));
    for file in [bytes, &framed] {
        std::hint::black_box(Reader::new(file).map(Iterator::count).ok());
    }
});
