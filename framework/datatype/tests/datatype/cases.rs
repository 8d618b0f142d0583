//! Values that are known without the model, limits, and errors.

use std::ptr;

use Predefined::*;
use mortise_datatype::{Category, Datatype, Distribution, Order, Predefined, TypeError};

use crate::blocks;

fn bounds(datatype: &Datatype) -> [isize; 4] {
    [datatype.lb(), datatype.extent(), datatype.true_lb(), datatype.true_extent()]
}

#[test]
fn predefined_types_are_found_by_index_and_name() {
    for element in Predefined::ALL {
        assert_eq!(Predefined::from_index(element.index()), Some(element));
        assert_eq!(Predefined::from_name(element.name()), Some(element));
        assert_eq!(Datatype::predefined(element).size(), element.size());
    }
    assert_eq!(Predefined::from_index(Predefined::ALL.len() as u32), None);
}

#[test]
fn pairs_are_laid_out_as_c_structs() {
    let extents = [FloatInt, DoubleInt, LongInt, ShortInt, LongDoubleInt, TwoDoublePrecision]
        .map(|pair| Datatype::predefined(pair).extent());
    assert_eq!(extents, [8, 16, 16, 8, 32, 16]);
    assert_eq!(blocks(&ShortInt.into(), 0, 12), [(0, 2), (4, 6), (12, 4)]);
    let pair = |value: Predefined| Datatype::value_index(&value.into(), &Int.into());
    assert_eq!(pair(Double).unwrap().as_predefined(), Some(DoubleInt));
    assert!(pair(Byte).is_none());
}

#[test]
fn elements_at_odd_distances_are_padded_only_in_a_struct() {
    let odd = Datatype::hvector(2, 1, 12, &Double.into()).unwrap();
    assert_eq!(bounds(&odd), [0, 20, 0, 20]);
    let record = Datatype::structure(&[1, 1], &[0, 12], &[Double.into(), Double.into()]).unwrap();
    assert_eq!(bounds(&record), [0, 24, 0, 20]);
    assert_eq!(bounds(&Datatype::hvector(1, 1, 0, &record).unwrap()), [0, 24, 0, 20]);
}

#[test]
fn structs_are_padded_unless_a_member_was_resized() {
    let padded = Datatype::structure(&[1, 1], &[0, 8], &[Double.into(), Char.into()]).unwrap();
    assert_eq!(bounds(&padded), [0, 16, 0, 9]);
    let resized = Datatype::resized(&Int.into(), -3, 9).unwrap();
    assert_eq!(bounds(&Datatype::contiguous(2, &resized).unwrap()), [-3, 18, 0, 13]);
    let sticky = Datatype::structure(&[1, 1], &[0, 64], &[resized, Double.into()]).unwrap();
    assert_eq!(bounds(&sticky), [-3, 9, 0, 72]);
}

#[test]
fn extents_may_be_zero_or_negative() {
    let backward = Datatype::resized(&Int.into(), 6, -9).unwrap();
    assert_eq!(bounds(&Datatype::contiguous(3, &backward).unwrap()), [-12, 9, -18, 22]);
    let still = Datatype::resized(&Int.into(), 0, 0).unwrap();
    assert_eq!(blocks(&still, 0, 8), [(0, 4), (0, 4)]);
    assert_eq!((still.contiguous_offset(1), still.contiguous_offset(2)), (Some(0), None));
}

#[test]
fn an_empty_type_has_no_elements() {
    let empty = Datatype::vector(0, 3, 5, &Int.into()).unwrap();
    assert_eq!((bounds(&empty), empty.uniform(), empty.signature(7)), ([0; 4], Some(Int), 0));
    assert_eq!((empty.elements_in(0), empty.elements_in(4)), (Some(0), None));
    assert_eq!((empty.bytes_of_elements(0), empty.bytes_of_elements(1)), (Some(0), None));
}

#[test]
fn every_block_length_packs() {
    let source: Vec<u8> = (0..=250).cycle().take(2000).collect();
    for len in 1..140 {
        let vector = Datatype::vector(9, len as i64, len as i64 + 3, &Byte.into()).unwrap();
        let mut packed = vec![0; 9 * len];
        // SAFETY: `source` is longer than the vector, and `packed` has its size.
        unsafe { vector.pack(source.as_ptr(), 0, packed.as_mut_ptr(), packed.len()) };
        let expected = source.chunks(len + 3).take(9).flat_map(|chunk| &chunk[..len]);
        assert!(packed.iter().eq(expected), "blocks of {len}");
    }
}

#[test]
fn addresses_work_from_a_null_base() {
    let (first, second) = (7_i32, Box::new(9_i32));
    let addresses = [&first, &*second].map(|at| ptr::from_ref(at).expose_provenance() as i64);
    let both = Datatype::hindexed_block(1, &addresses, &Int.into()).unwrap();
    let mut packed = [0_i32; 2];
    // SAFETY: the type holds the addresses of two live integers.
    unsafe { both.pack(ptr::null(), 0, packed.as_mut_ptr().cast(), 8) };
    assert_eq!(packed, [7, 9]);
}

#[test]
fn huge_counts_cost_nothing() {
    let vector = Datatype::vector(1 << 40, 1, 2, &Double.into()).unwrap();
    let last = (8 << 40) - 8;
    assert_eq!(blocks(&vector, last - 4, 12), [((16 << 40) - 28, 4), ((16 << 40) - 16, 8)]);
    assert_eq!(vector.position_of((16 << 40) - 20), Some(last));
    assert_eq!(vector.signature(4), Datatype::predefined(Double).signature(1 << 42));
    assert!(vector.serialize().len() < 16);
}

#[test]
fn long_chains_of_types_do_not_exhaust_the_stack() {
    let mut chain = Datatype::predefined(Int);
    for link in 1..=10_000 {
        let next = if link % 2 == 0 { Int } else { Float };
        chain = Datatype::structure(&[1, 1], &[0, link * 8], &[chain, next.into()]).unwrap();
    }
    let copy = Datatype::deserialize(&chain.serialize()).unwrap();
    assert_eq!(copy.elements_in(copy.size()), Some(10_001));
    assert!(blocks(&copy, 0, copy.size()).into_iter().eq((0..=10_000).map(|link| (link * 8, 4))));
}

#[test]
fn a_shared_argument_is_serialised_once() {
    let mut doubled = Datatype::predefined(Byte);
    for level in 0..40 {
        let types = [doubled.clone(), doubled];
        doubled = Datatype::structure(&[1, 1], &[0, 3 << level], &types).unwrap();
    }
    assert_eq!(Datatype::deserialize(&doubled.serialize()).unwrap().size(), 1 << 40);
}

#[test]
fn fortran_kinds_are_gfortrans() {
    let kind = |made: Result<Datatype, TypeError>| made.ok().and_then(|made| made.uniform());
    assert_eq!(kind(Datatype::f90_real(6, -32766)), Some(Real4));
    assert_eq!(kind(Datatype::f90_real(-32766, 38)), Some(Real8));
    assert_eq!(kind(Datatype::f90_complex(30, 10)), Some(Complex32));
    assert_eq!(kind(Datatype::f90_integer(10)), Some(Integer8));
    assert_eq!(kind(Datatype::f90_integer(39)), None);
    assert_eq!(Predefined::match_size(Category::Real, 8), Some(Real8));
    assert_eq!(Predefined::match_size(Category::FortranInteger, 3), None);
}

#[test]
fn errors_name_the_argument_its_value_and_the_reason() {
    let int = &Datatype::predefined(Int);
    let darray = |size, rank, darg| {
        Datatype::darray(size, rank, &[10], &[Distribution::Block], &[darg], &[2], Order::C, int)
    };
    let cases = [
        (Datatype::contiguous(-1, int), "`count` is -1, but it must not be negative"),
        (Datatype::vector(1, -2, 1, int), "`blocklength` is -2, but it must not be negative"),
        (Datatype::indexed(&[1, -3], &[0, 4], int), "`array_of_blocklengths[1]` is -3, but"),
        (Datatype::indexed(&[1], &[0, 4], int), "`array_of_displacements.len()` is 2, but"),
        (Datatype::contiguous(1 << 61, int), "`count` is 2305843009213693952, but the type's size"),
        (Datatype::resized(int, i64::MAX, 1), "`extent` is 1, but the type's size or bounds"),
        (Datatype::subarray(&[], &[], &[], Order::C, int), "`ndims` is 0, but"),
        (Datatype::subarray(&[4], &[5], &[0], Order::C, int), "`array_of_subsizes[0]` is 5, but"),
        (Datatype::subarray(&[4], &[3], &[2], Order::C, int), "`array_of_starts[0]` is 2, but"),
        (darray(3, 0, None), "`size` is 3, but it must be the product"),
        (darray(2, 2, None), "`rank` is 2, but it must be between 0 and 1"),
        (darray(2, 0, Some(4)), "`array_of_dargs[0]` is 4, but 2 such blocks do not cover 10"),
        (Datatype::f90_real(34, 1), "`p` is 34, but"),
    ];
    for (index, (made, expected)) in cases.into_iter().enumerate() {
        let error = made.unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}");
        assert_eq!(error.is_count(), index == 0, "{error}");
    }
}
