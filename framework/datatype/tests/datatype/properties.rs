//! The engine against the model, on random types.

use std::ops::{ControlFlow, Range};

use mortise_datatype::{Datatype, Predefined};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::model::Model;
use crate::{blocks, random};

/// A type, a number of items, and a range of their packed stream.
fn ranges() -> impl Strategy<Value = (Datatype, usize, Range<usize>)> {
    (random::small(), 1..40_usize, any::<[Index; 2]>()).prop_map(|(datatype, count, ends)| {
        let count = count.min(4000 / (datatype.size() + 1) + 1);
        let [a, b] = ends.map(|end| end.index(count * datatype.size() + 1));
        (datatype, count, a.min(b)..a.max(b))
    })
}

fn noise(len: usize) -> Vec<u8> {
    (0..len as u32).map(|index| (index.wrapping_mul(0x9e37_79b9) >> 24) as u8 | 1).collect()
}

fn runs(bytes: &[isize]) -> Vec<(isize, usize)> {
    bytes.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len())).collect()
}

/// A struct with one member for each of the `elements`.
fn flat(elements: &[Predefined]) -> Datatype {
    let types: Vec<_> = elements.iter().copied().map(Datatype::predefined).collect();
    Datatype::structure(&vec![1; types.len()], &vec![0; types.len()], &types).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bounds(datatype in random::small()) {
        let model = Model::of(&datatype);
        assert_eq!((datatype.size(), datatype.alignment()), (model.size(), model.alignment()));
        assert_eq!(
            [datatype.lb(), datatype.extent(), datatype.true_lb(), datatype.true_extent()],
            [model.lb(), model.extent(), model.true_lb(), model.true_extent()].map(|n| n as isize),
        );
        if let Some(&first) = model.leaves.first() {
            let uniform = model.leaves.iter().all(|&leaf| leaf == first).then_some(first);
            assert_eq!(datatype.uniform(), uniform);
        }
        for count in 0..3 {
            let stream = model.stream(count);
            let contiguous = match runs(&stream)[..] {
                [] => Some(datatype.contiguous_offset(count).expect("no data are contiguous anywhere")),
                [(at, _)] => Some(at),
                _ => None,
            };
            assert_eq!(datatype.contiguous_offset(count), contiguous);
            let low = stream.iter().copied().min().unwrap_or(0);
            let len = stream.iter().max().map_or(0, |high| high + 1 - low);
            assert_eq!(datatype.span(count), Some((low, len as usize)));
        }
    }

    #[test]
    fn pack_and_unpack_from_any_offset((datatype, count, range) in ranges()) {
        let (low, span) = datatype.span(count).unwrap();
        let stream = Model::of(&datatype).stream(count);
        let places: Vec<_> = stream[range.clone()].iter().map(|at| (at - low) as usize).collect();
        let (source, len) = (noise(span), range.len());

        let mut packed = vec![0; len + 1];
        // SAFETY: `source` spans the items, and `packed` has room for the range.
        unsafe { datatype.pack(source.as_ptr().wrapping_offset(-low), range.start, packed.as_mut_ptr(), len) };
        assert_eq!(packed, places.iter().map(|&at| source[at]).chain([0]).collect::<Vec<_>>());

        let (mut target, mut expected) = (vec![0; span], vec![0; span]);
        places.iter().for_each(|&at| expected[at] = source[at]);
        // SAFETY: as above.
        unsafe { datatype.unpack(target.as_mut_ptr().wrapping_offset(-low), range.start, packed.as_ptr(), len) };
        assert_eq!(target, expected);
    }

    #[test]
    fn blocks_are_merged_runs((datatype, count, range) in ranges()) {
        let expected = runs(&Model::of(&datatype).stream(count)[range.clone()]);
        assert_eq!(blocks(&datatype, range.start, range.len()), expected);
        let mut visits = 0;
        datatype.blocks(range.start, range.len(), |_, _| {
            visits += 1;
            ControlFlow::Break(())
        });
        assert_eq!(visits, expected.len().min(1));
    }

    #[test]
    fn elements((datatype, count, range) in ranges()) {
        let (mut end, mut external, mut within) = (0, 0, Vec::new());
        for (index, element) in Model::of(&datatype).elements(count).into_iter().enumerate() {
            assert_eq!(datatype.elements_in(end), Some(index as u64));
            assert_eq!(datatype.elements_in(end + 1).is_some(), element.size() == 1);
            assert_eq!(datatype.bytes_of_elements(index as u64), Some(end));
            if range.start <= end && end + element.size() <= range.end {
                within.push(element);
            }
            (end, external) = (end + element.size(), external + element.external_size());
        }
        assert_eq!(count * datatype.external_size(), external);
        let mut runs = Vec::new();
        datatype.elements(range.start, range.len(), |element, count| {
            runs.push((element, count));
            ControlFlow::Continue(())
        });
        let expected = within.chunk_by(|a, b| a == b).map(|run| (run[0], run.len()));
        assert_eq!(runs, expected.collect::<Vec<_>>());
    }

    #[test]
    fn signature_is_that_of_the_list((datatype, count, range) in ranges()) {
        let mut list = Model::of(&datatype).elements(count);
        assert_eq!(datatype.signature(count), flat(&list).signature(1));
        let original = list.clone();
        list.rotate_left(range.start % original.len().max(1));
        assert_eq!(datatype.signature(count) == flat(&list).signature(1), list == original);
        assert_eq!(datatype.signature(count) == datatype.signature(count + 1), list.is_empty());
    }

    #[test]
    fn order_and_positions((datatype, count, range) in ranges(), nudge in -2..3_isize) {
        let model = Model::of(&datatype);
        let ascends = |count| model.stream(count).is_sorted_by(|a, b| a < b);
        assert_eq!((datatype.is_item_monotonic(), datatype.is_monotonic()), (ascends(1), ascends(2)));
        assert_eq!(datatype.is_nondecreasing(), model.entries.is_sorted_by_key(|entry| entry.1));
        let stream = model.stream(count + 2);
        for offset in [range.start, range.end] {
            assert_eq!(datatype.displacement_of(offset), stream.get(offset).copied());
            let target = stream.get(offset).unwrap_or(&0) + nudge;
            let expected = stream.iter().position(|&at| at >= target);
            assert_eq!(datatype.position_of(target).filter(|&at| at < stream.len()), expected);
        }
    }

    #[test]
    fn serialisation(datatype in random::small(), place: Index, byte: u8) {
        let mut bytes = datatype.serialize();
        let copy = Datatype::deserialize(&bytes).unwrap();
        assert_eq!(format!("{copy:?}"), format!("{datatype:?}"));
        assert_eq!(copy.as_predefined(), datatype.as_predefined());
        assert!(Datatype::deserialize(&bytes[..place.index(bytes.len())]).is_err());
        assert!(Datatype::deserialize(&[&bytes[..], &[byte]].concat()).is_err());
        *place.get_mut(&mut bytes) = byte;
        if let Ok(other) = Datatype::deserialize(&bytes) {
            check_ends(&other);
        }
    }

    #[test]
    fn huge_types_are_right_or_refused(datatype in random::huge()) {
        check_ends(&datatype);
    }
}

/// What can be checked of a type that is too large to model.
fn check_ends(datatype: &Datatype) {
    let Some(last) = datatype.size().checked_sub(1) else { return };
    let data = datatype.true_lb()..datatype.true_lb() + datatype.true_extent();
    for offset in [0, last / 2, last] {
        let at = datatype.displacement_of(offset).unwrap();
        assert!(data.contains(&at));
        assert!(datatype.position_of(at).unwrap() <= offset);
    }
    let elements = datatype.elements_in(datatype.size()).unwrap();
    assert_eq!(datatype.bytes_of_elements(elements), Some(datatype.size()));
}
