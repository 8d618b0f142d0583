//! Files of settings, in both formats.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_mca::fuzz::settings(bytes));
