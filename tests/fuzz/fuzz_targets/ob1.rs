//! pml/ob1's frames.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_pml_ob1::fuzz::frame(bytes));
