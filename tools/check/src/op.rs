//! `op`: each kernel against a plain reference, at any length and address, and in place.

use std::collections::HashSet;

use mortise_abi::Kernel;
use mortise_datatype::{Category, Predefined};
use mortise_op::Builtin;
use mortise_plugin::Result;
use mortise_simulator::memory::{Access, Guard, Memory, Shape};
use mortise_simulator::numbers::{Numbers, Reals};

use crate::case::{Case, Dial, plain_name};
use crate::data;
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

/// A contract is an operation, and a case tries every kernel that the component has for it.
pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| {
        Builtin::ALL.map(|op| Contract { name: plain_name(op.name()), required: false }).into()
    },
    dials: |_| {
        let counts = "1 0 2..=70 127..=129 255..=257 1000 1023..=1025 4KiB 8200B 32KiB 65544B \
                      200003B 1MiB 4200007B";
        vec![
            Dial::number("count", counts, 0..=data::MAX_BYTES).edge("0"),
            Dial::choice("into", "apart left right"),
            Dial::choice("reals", "exact rounding tiny huge"),
            Dial::number("misaligned", "0 0 1 2 4 8 16 32 63", 0..=4095),
            Dial::choice("guard", "start end"),
            Dial::SEED,
        ]
    },
    cost: |case| {
        let count = case.count("count", 4);
        Some(600 + 3 * count.min(PERIOD) + count / 6)
    },
    budget: 10_000_000,
    patience: 2,
    launches: |_| Launch::ALONE,
    run,
};

/// Operands repeat after so many elements. It is a prime.
const PERIOD: usize = 1021;

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let op = data::builtin(&case.contract).expect("a contract is an operation");
    let reals = match case.word("reals") {
        "exact" if harness.subject.tolerance == 0.0 => Reals::Exact,
        "tiny" if harness.subject.tolerance == 0.0 => Reals::Tiny,
        "huge" if harness.subject.tolerance == 0.0 => Reals::Huge,
        _ => Reals::Rounding,
    };
    let mut checked = HashSet::new();
    for element in Predefined::ALL.into_iter().filter(|element| op.applies_to(*element)) {
        let (reduction, component) = harness.runtime()?.reduction(op, element)?;
        let Some(kernel) = reduction.kernel().filter(|_| harness.is_served_by(&component)) else {
            continue;
        };
        // Many types are another name for the same numbers.
        let is_complex = element.category() == Category::Complex;
        let kind = format!("{:?} {} {is_complex}", element.encoding(), element.size());
        if checked.insert((kernel as usize, kind, element.category() == Category::Logical)) {
            let exact = Numbers::exact(element, op, 2);
            check(kernel, &Numbers { reals, tolerance: harness.subject.tolerance, ..exact }, case)?;
        }
    }
    Ok(if checked.is_empty() { Verdict::NotOffered } else { Verdict::Passed })
}

fn check(kernel: Kernel, numbers: &Numbers, case: &Case) -> Result<()> {
    let (Numbers { op, element, .. }, seed) = (numbers, case.number("seed") as u64);
    let count = case.count("count", element.size());
    let operands = [0, 1].map(|term| {
        let stream = mortise_simulator::rng(seed, [term]).u64(..);
        Vec::from_iter((0..count.min(PERIOD)).map(|at| numbers.operand(stream, term, at)))
    });
    let results = operands[0].iter().zip(&operands[1]).map(|(a, b)| numbers.apply(*a, *b));
    let result = numbers.encode(results);
    let patterns = operands.map(|values| numbers.encode(values));

    // A kernel's elements are packed, so each buffer is a block of bytes beside one that shifts it.
    let (bytes, len) = (Shape::contiguous(Predefined::Byte, 1)?, count * element.size());
    let order = if data::guard(case) == Guard::End { [0, 1] } else { [1, 0] };
    let buffers = [0, 1, 2].map(|index| {
        let shift = case.number("misaligned") * (1 + index * (seed as usize % 2));
        let around = data::surroundings(case, index);
        Memory::new(&[(len, &bytes), (shift, &bytes)], &order, 0, around)
    });
    let (out, place) = match case.word("into") {
        "left" => (0, "the left operand"),
        "right" => (1, "the right operand"),
        _ => (2, "a third buffer"),
    };
    for (index, pattern) in patterns.iter().enumerate() {
        buffers[index].write(0, pattern);
        buffers[index].protect(if index == out { Access::ReadWrite } else { Access::ReadOnly });
    }
    let starts = buffers.each_ref().map(|it| it.raw().cast::<u8>().wrapping_add(it.offset(0)));
    // SAFETY: each buffer holds `count` elements.
    unsafe { kernel(starts[0], starts[1], starts[out], count) };

    let what = format!("{op} on {count} of {element}, into {place},");
    let is_tidy =
        buffers[out].require_blank_gaps().is_ok() && buffers[out].first_written(1).is_none();
    assert!(is_tidy, "{what} writes beside its result");
    let found = buffers[out].read(0);
    for (period, found) in found.chunks(result.len().max(1)).enumerate() {
        let elements = |bytes| <[u8]>::chunks(bytes, element.size());
        let mut pairs = elements(found).zip(elements(&result));
        if !result.starts_with(found)
            && let Some(at) = pairs.position(|(found, right)| !numbers.agrees(found, right))
        {
            let show = |bytes: &[u8]| numbers.show(&bytes[at * element.size()..][..element.size()]);
            let [left, right, found, result] =
                [&patterns[0], &patterns[1], found, &result].map(show);
            let at = period * PERIOD + at;
            panic!(
                "{what} gives {found} and not {result}\nfor element {at}, of {left} and {right}"
            );
        }
    }
    Ok(())
}
