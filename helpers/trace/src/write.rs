//! Writes a file as the events come.

use std::io::{self, Write};

use serde::Serialize;

use crate::{Event, Header, MAGIC, VERSION};

/// A block ends once it has this many bytes. A replay holds one for each rank.
const BLOCK: usize = 16 << 10;

/// Writes one rank's file. It is complete once [`Event::End`] has been written.
pub struct Writer<W> {
    out: W,
    values: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, header: Header) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut this = Self { out, values: Vec::new() };
        this.add(&header, true).map(|()| this)
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        self.add(event, matches!(event, Event::End { .. }))
    }

    fn add(&mut self, value: &impl Serialize, ends_block: bool) -> io::Result<()> {
        let values = std::mem::take(&mut self.values);
        self.values = postcard::to_extend(value, values).map_err(io::Error::other)?;
        if ends_block || self.values.len() >= BLOCK {
            self.out.write_all(&block(&self.values))?;
            self.values.clear();
        }
        Ok(())
    }
}

/// The block that holds these encoded values.
pub fn block(values: &[u8]) -> Vec<u8> {
    let head = [values.len() as u32, crc32fast::hash(values)].map(u32::to_le_bytes);
    [head.as_flattened(), values].concat()
}
