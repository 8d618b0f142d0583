//! Contact cards and the names of ports.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_runtime::dynamic::fuzz::contact(bytes));
