//! Reports from a rank to its launcher.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(Some((_, used))) = mortise_link::Report::decode(bytes) {
        assert_eq!(mortise_link::Report::decode(&bytes[..used - 1]), Ok(None));
    }
});
