//! Packing speed, in GB/s of packed bytes: `cargo bench -p mortise-datatype`.

use std::hint::black_box;
use std::time::Instant;

use mortise_datatype::Predefined::{Byte, Char, Double, DoubleInt, Int};
use mortise_datatype::{Datatype, Order, TypeError};

/// The best of several rounds, since the others were interrupted.
fn speed(bytes: usize, mut copy: impl FnMut()) -> f64 {
    let repeats = ((2 << 20) / bytes).max(1);
    let round = |_| {
        let start = Instant::now();
        (0..repeats).for_each(|_| copy());
        (bytes * repeats) as f64 / start.elapsed().as_nanos() as f64
    };
    (0..9).map(round).fold(0.0, f64::max)
}

fn measure(name: &str, datatype: &Datatype) {
    print!("{name:22}");
    for bytes in [32_usize << 10, 16 << 20] {
        let (_, span) = datatype.span(bytes.div_ceil(datatype.size())).expect("the span fits");
        let (mut memory, mut packed) = (vec![1_u8; span], vec![1_u8; bytes]);
        let (base, packed) = black_box((memory.as_mut_ptr(), packed.as_mut_ptr()));
        // SAFETY: every type here starts at 0, and `memory` spans the items.
        let pack = speed(bytes, || unsafe { datatype.pack(base, 0, packed, bytes) });
        // SAFETY: as above.
        let unpack = speed(bytes, || unsafe { datatype.unpack(base, 0, packed, bytes) });
        print!("{pack:12.1}{unpack:12.1}");
    }
    println!();
}

fn main() -> Result<(), TypeError> {
    println!(
        "{:22}{:>12}{:>12}{:>12}{:>12}",
        "", "pack 32K", "unpack 32K", "pack 16M", "unpack 16M"
    );
    measure("contiguous", &Byte.into());
    for len in [1, 2, 4, 8, 16, 24, 32, 64, 256] {
        let vector = Datatype::vector(1024, len, 2 * len, &Byte.into())?;
        measure(&format!("every other {len} bytes"), &vector);
    }
    measure("double-int pairs", &DoubleInt.into());
    let fields = [Int.into(), Double.into(), Char.into()];
    measure("struct", &Datatype::structure(&[1, 3, 1], &[0, 8, 36], &fields)?);
    let places: Vec<_> = (0..1024).map(|index| index * 3 + index % 2).collect();
    measure("indexed doubles", &Datatype::indexed_block(1, &places, &Double.into())?);
    let lengths: Vec<_> = (0..1024).map(|index| 1 + index % 2).collect();
    let places: Vec<_> = (0..1024).map(|index| index * 3).collect();
    measure("ragged doubles", &Datatype::indexed(&lengths, &places, &Double.into())?);
    let corner = Datatype::subarray(&[8; 3], &[4; 3], &[0; 3], Order::C, &Double.into())?;
    measure("subarray", &corner);
    Ok(())
}
