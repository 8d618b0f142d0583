//! CRC-32, as a plugin.

use checksum_interface::{InputRef, Sum, Summer};
use mortise_plugin::{ByteSize, Error, Params, Result, component};

component! {
    /// A cyclic redundancy check, a bit at a time.
    Sum, "crc32", priority = 20, open = open
}

#[derive(Params)]
struct Crc32 {
    /// The generator polynomial, with its bits reversed.
    #[param(default = "0xedb88320")]
    polynomial: u32,
    /// Leave larger files to a quicker component.
    #[param(default = "64MiB")]
    max_size: ByteSize,
}

fn open(input: &InputRef, crc: Crc32) -> Result<Crc32> {
    if input.size() > crc.max_size.0 {
        return Err(Error::declined(format!("the file is larger than {}", crc.max_size)));
    }
    tracing::info!("using the polynomial {:#x}", crc.polynomial);
    Ok(crc)
}

impl Summer for Crc32 {
    fn sum(&self, data: &[u8]) -> u32 {
        let shift = |crc: u32, _| (crc >> 1) ^ (self.polynomial * (crc & 1));
        !data.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift))
    }
}
