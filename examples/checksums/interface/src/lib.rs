//! The framework `sum`: all that the program and its plugins know of each other.

use mortise_plugin::{framework, interface};

/// What the program tells a component.
#[interface(InputRef)]
pub trait Input {
    /// The length of the data, in bytes.
    fn size(&self) -> usize;
}

/// What a component provides.
#[interface(SummerRef)]
pub trait Summer {
    /// The checksum of `data`.
    fn sum(&self, data: &[u8]) -> u32;
}

framework! {
    /// Computes checksums.
    pub Sum { name: "sum", version: (1, 0), oldest_host: (1, 0), host: InputRef, module: SummerRef }
}
