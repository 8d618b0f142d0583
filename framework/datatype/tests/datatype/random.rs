//! Random nests of constructors.

use mortise_datatype::{Datatype, Distribution, Order, Predefined, TypeError};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

type Numbers = BoxedStrategy<i64>;

/// Types that are small enough to model.
pub fn small() -> impl Strategy<Value = Datatype> {
    let counts = prop_oneof![1 => Just(0), 9 => 1..4_i64, 1 => 4..20_i64].boxed();
    let bytes = prop_oneof![-40..80_i64, (-3..12_i64).prop_map(|words| words * 4)].boxed();
    nested(counts, (-3..8_i64).boxed(), bytes)
        .prop_filter("too large", |new| new.size() < 3000 && new.true_extent() < 20_000)
        .prop_filter("too sparse", |new| new.extent().abs() < 20_000)
}

/// Types whose arguments are at the limits of 64 bits.
pub fn huge() -> impl Strategy<Value = Datatype> {
    let edge = (0..64_u32, -1..2_i64, any::<bool>()).prop_map(|(shift, nudge, negate)| {
        let value = (1_i64 << shift).wrapping_add(nudge);
        if negate { value.wrapping_neg() } else { value }
    });
    let numbers = prop_oneof![0..4_i64, edge, Just(i64::MAX), Just(i64::MIN)].boxed();
    nested(numbers.clone(), numbers.clone(), numbers)
}

/// A call that is refused leaves the old type.
fn or_old(new: Result<Datatype, TypeError>, old: &Datatype) -> Datatype {
    new.unwrap_or_else(|_| old.clone())
}

fn nested(counts: Numbers, items: Numbers, bytes: Numbers) -> impl Strategy<Value = Datatype> {
    let common = vec![Predefined::Byte, Predefined::Int, Predefined::Double, Predefined::TwoInt];
    let leaf = prop_oneof![select(common), select(Predefined::ALL.to_vec())];
    leaf.prop_map(Datatype::predefined).prop_recursive(4, 16, 2, move |old| {
        let (count, item, byte) = (|| counts.clone(), || items.clone(), || bytes.clone());
        let calls = (0..9, count(), count(), item(), byte(), byte());
        let lists = prop_oneof![9 => 0..5_usize, 1 => 5..22_usize]
            .prop_flat_map({
                let entry = (count(), item(), byte());
                move |len| vec(entry.clone(), len)
            });
        let members = vec((count(), byte(), old.clone()), 0..4);
        prop_oneof![
            9 => (calls, lists, old.clone()).prop_map(|(call, list, old)| simple(call, &list, &old)),
            3 => members.prop_map(|members| {
                let (lengths, places, types): (Vec<_>, Vec<_>, Vec<_>) = members.into_iter().collect();
                or_old(Datatype::structure(&lengths, &places, &types), &Predefined::Int.into())
            }),
            2 => array(count(), old),
        ]
    })
}

fn simple(
    (which, count, length, stride, lb, bytes): (i32, i64, i64, i64, i64, i64),
    list: &[(i64, i64, i64)],
    old: &Datatype,
) -> Datatype {
    let (lengths, items, places): (Vec<_>, Vec<_>, Vec<_>) = list.iter().copied().collect();
    let new = match which {
        0 => Datatype::dup(old),
        1 => Datatype::contiguous(count, old),
        2 => Datatype::vector(count, length, stride, old),
        3 => Datatype::hvector(count, length, bytes, old),
        4 => Datatype::indexed(&lengths, &items, old),
        5 => Datatype::hindexed(&lengths, &places, old),
        6 => Datatype::indexed_block(length, &items, old),
        7 => Datatype::hindexed_block(length, &places, old),
        _ => Datatype::resized(old, lb, bytes),
    };
    or_old(new, old)
}

fn array(counts: Numbers, old: BoxedStrategy<Datatype>) -> impl Strategy<Value = Datatype> {
    let distrib = select(vec![Distribution::Block, Distribution::Cyclic, Distribution::None]);
    let axis = (counts.clone(), counts.clone(), distrib, proptest::option::of(counts), 1..4_i64);
    let order = select(vec![Order::C, Order::Fortran]);
    (vec(axis, 1..4), order, 0..54_i64, old).prop_map(|(axes, order, choice, old)| {
        let sizes: Vec<_> = axes.iter().map(|axis| axis.0.saturating_add(axis.1)).collect();
        let (subsizes, spare, distribs, dargs, psizes): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            axes.into_iter().collect();
        let new = if choice % 2 == 0 {
            let starts: Vec<_> = spare.iter().map(|spare| (choice / 2 % 3).min(*spare)).collect();
            Datatype::subarray(&sizes, &subsizes, &starts, order, &old)
        } else {
            let size = psizes.iter().product();
            Datatype::darray(
                size,
                choice / 2 % size,
                &sizes,
                &distribs,
                &dargs,
                &psizes,
                order,
                &old,
            )
        };
        or_old(new, &old)
    })
}
