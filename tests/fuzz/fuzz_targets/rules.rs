//! Rule files, in all three formats.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(rules) = mortise_rules::Rules::parse(&text, "fuzz", Some("tuned")) {
        std::hint::black_box(rules.iter().count());
    }
});
