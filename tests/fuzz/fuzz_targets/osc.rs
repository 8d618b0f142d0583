//! The frames of one-sided operations.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_rma::fuzz::frame(bytes));
