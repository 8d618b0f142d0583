//! What the fuzzer calls.

use crate::messaging::wire::Reader;

/// No record of a frame has runs that are longer than it says.
pub fn frame(bytes: &[u8]) {
    let _refused_or_read = Reader(bytes).refusal();
    let mut reader = Reader(bytes);
    if reader.header().is_ok() {
        while let Ok(record) = reader.record() {
            assert!(record.runs().take(1024).map(|(_, len)| len).sum::<usize>() <= record.len);
            assert_eq!(record.operands.len(), record.len * record.kind.operands());
        }
    }
}
