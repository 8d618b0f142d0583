//! What the windows and the results must hold.

use mortise_op::Builtin;
use mortise_simulator::memory::{Memory, Shape};

use crate::case::Case;
use crate::word;

/// The local side of one access.
pub(super) struct Access<'a> {
    pub target: usize,
    pub number: usize,
    pub origin: Memory<'a>,
    pub result: Memory<'a>,
    expected: Vec<u32>,
}

/// What the accesses do. In each window every origin has places of its own, with a gap after each.
pub(super) struct Model<'a> {
    pub case: &'a Case,
    pub ranks: usize,
    pub count: usize,
    pub accesses: usize,
    pub shapes: &'a [Shape],
}

impl<'a> Model<'a> {
    pub fn new(case: &'a Case, ranks: usize, shapes: &'a [Shape]) -> Self {
        let count = case.number("count").min(24_000 / (ranks * ranks) / 6 * 6);
        let accesses = case.number("accesses").min(24_000 / (ranks * ranks * count.max(6))).max(1);
        Self { case, ranks, count, accesses, shapes }
    }

    pub fn shape(&self, dial: &str) -> &'a Shape {
        Shape::named(self.shapes, self.case.word(dial))
    }

    pub fn items(&self) -> usize {
        self.count / self.shape("target_type").offsets.len()
    }

    /// The first word of an access. An origin's accumulates all meet in one place.
    pub fn place(&self, origin: usize, access: usize) -> usize {
        let access = if self.case.word("op").is_empty() { access } else { 0 };
        1 + (origin * self.accesses + access)
            * (self.items() * self.shape("target_type").extent + 1)
    }

    pub fn words(&self) -> usize {
        self.place(self.ranks, 0)
    }

    pub fn before(&self, target: usize) -> Vec<u32> {
        (0..self.words()).map(|at| word([target, at])).collect()
    }

    /// Every third get-accumulate only fetches.
    pub fn op(&self, access: usize) -> Builtin {
        match (&*self.case.contract, self.case.word("op")) {
            ("get", _) => Builtin::NoOp,
            ("get_accumulate", _) if access % 3 == 1 => Builtin::NoOp,
            (_, "sum") => Builtin::Sum,
            (_, "xor") => Builtin::Bxor,
            _ => Builtin::Replace,
        }
    }

    fn operands(&self, origin: usize, target: usize, access: usize) -> Vec<u32> {
        (0..self.count).map(|at| word([origin, target, access, at])).collect()
    }

    /// Carries out one access on a target's `window`, and returns the values before.
    pub fn apply(
        &self,
        window: &mut [u32],
        origin: usize,
        target: usize,
        access: usize,
    ) -> Vec<u32> {
        let (window, op) = (&mut window[self.place(origin, access)..], self.op(access));
        let pairs = self.shape("target_type").words().zip(self.operands(origin, target, access));
        let update = |(at, operand): (usize, u32)| {
            let old = window[at];
            window[at] = match op {
                Builtin::Sum => old.wrapping_add(operand),
                Builtin::Bxor => old ^ operand,
                Builtin::Replace => operand,
                _ => old,
            };
            old
        };
        pairs.map(update).collect()
    }

    /// The accesses of rank `me` to one target.
    pub fn prepare(&self, me: usize, target: usize) -> Vec<Access<'a>> {
        let mut window = self.before(target);
        let access = |number| {
            let [origin, result] = ["origin_type", "result_type"]
                .map(|dial| Memory::one(self.count, self.shape(dial)));
            origin.write(0, &self.operands(me, target, number));
            let expected = self.apply(&mut window, me, target, number);
            Access { target, number, origin, result, expected }
        };
        (0..self.accesses).map(access).collect()
    }

    pub fn check(&self, me: usize, Access { target, number, result, expected, .. }: &Access<'_>) {
        if self.case.contract.starts_with("get")
            && let Some(fault) = result.difference(expected)
        {
            panic!("rank {me} has a wrong result of access {number} to rank {target}: {fault}");
        }
    }
}
