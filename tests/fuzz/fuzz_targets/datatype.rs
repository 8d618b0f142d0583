//! Serialised datatypes.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(datatype) = mortise_datatype::Datatype::deserialize(bytes) {
        assert!(mortise_datatype::Datatype::deserialize(&datatype.serialize()).is_ok());
    }
});
