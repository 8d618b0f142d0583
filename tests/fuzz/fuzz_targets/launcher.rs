//! The daemons' protocol, and the report that is made from the states in it.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_launcher::fuzz::protocol(bytes));
