//! Both sides of PMI-1.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    mortise_launcher::fuzz::pmi_requests(bytes);
    mortise_pmi_pmi1::fuzz::reply(bytes);
});
