//! `external32`, against bytes written out from the standard's rules.

use mortise_datatype::Predefined::{self, *};
use mortise_datatype::{Converted, Datatype};

fn decode(datatype: &Datatype, count: usize, external: &[u8]) -> Vec<u8> {
    let mut native = vec![0; count * datatype.extent() as usize];
    // SAFETY: the types here lie within their extents.
    unsafe { datatype.unpack_external(native.as_mut_ptr(), count, external) };
    native
}

fn check(datatype: &Datatype, count: usize, native: &[u8], external: &[u8]) {
    assert_eq!(decode(datatype, count, external), native, "{datatype:?}");
    let mut out = vec![0; count * datatype.external_size()];
    // SAFETY: `native` has the length that `decode` gave.
    unsafe { datatype.pack_external(native.as_ptr(), count, &mut out) };
    assert_eq!(out, external, "{datatype:?}");
}

#[test]
fn numbers_are_big_endian_at_the_standards_sizes() {
    let one = |element: Predefined, native: &[u8], external: &[u8]| {
        check(&element.into(), 1, native, external);
    };
    one(Char, b"a", b"a");
    one(Short, &0x0102_i16.to_ne_bytes(), &[1, 2]);
    one(Long, &(-2_i64).to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    one(UnsignedLong, &0xffff_fffe_u64.to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    one(Wchar, &0x20ac_u32.to_ne_bytes(), &[0x20, 0xac]);
    one(Double, &1.5_f64.to_ne_bytes(), &[0x3f, 0xf8, 0, 0, 0, 0, 0, 0]);
    one(Integer16, &258_i128.to_ne_bytes(), &258_i128.to_be_bytes());
    let complex = [1_f32.to_ne_bytes(), (-2_f32).to_ne_bytes()].concat();
    one(CFloatComplex, &complex, &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]);
}

#[test]
fn elements_may_straddle_the_staging_buffer() {
    let native = (0..1000).flat_map(|n: i64| [(-n).to_ne_bytes(), (n as u64).to_le_bytes()]);
    let external = (0..1000).flat_map(|n: i32| [(-n).to_be_bytes(), n.to_be_bytes()]);
    let [native, external]: [Vec<u8>; 2] =
        [native.flatten().collect(), external.flatten().collect()];
    check(&LongInt.into(), 1000, &native, &external);
}

#[test]
fn a_conversion_stops_at_the_last_element_that_fits() {
    let pair = Datatype::predefined(LongInt);
    let done = pair.to_external(8, &[0; 40], &mut [0; 11]);
    assert_eq!(done, Converted { native: 12, external: 8 });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn long_double_travels_as_binary128() {
    let long_double = &Datatype::predefined(LongDouble);
    let exact: [(u128, u128); 4] = [
        (0xc000_c000_0000_0000_0001, 0xc000_8000_0000_0000_0002 << 48),
        (0x7fff_8000_0000_0000_0000, 0x7fff << 112),
        (1, 1 << 49),
        (0, 0),
    ];
    for (x87, quad) in exact {
        check(long_double, 1, &x87.to_ne_bytes(), &quad.to_be_bytes());
    }
    let one = 0x3fff << 112;
    let rounded: [(u128, u128); 5] = [
        (0x3fff_8000_0000_0000_0000, one + (1 << 48)),
        (0x3fff_8000_0000_0000_0001, one + (1 << 48) + 1),
        (0x3fff_8000_0000_0000_0002, one + (3 << 48)),
        (0x3fff_8000_0000_0000_0000, one - 1),
        (0x7fff_c000_0000_0000_0000, (0x7fff << 112) + 1),
    ];
    for (x87, quad) in rounded {
        assert_eq!(decode(long_double, 1, &quad.to_be_bytes()), x87.to_ne_bytes());
    }
}

#[test]
fn a_deep_type_that_uses_each_level_twice_is_scaled() {
    let mut datatype = Datatype::predefined(Int);
    for _ in 0..20_000 {
        let twice = [datatype.clone(), datatype];
        datatype = Datatype::structure(&[1, 0], &[0, 0], &twice).unwrap();
    }
    assert_eq!(datatype.with_element_sizes(&mut |_| 3).unwrap().size(), 3);
}
