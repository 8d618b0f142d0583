//! btl/tcp's stream, cards and handshake.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_btl_tcp::fuzz::wire(bytes));
