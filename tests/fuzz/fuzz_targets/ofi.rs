//! btl/ofi's frames and cards.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_btl_ofi::fuzz::wire(bytes));
