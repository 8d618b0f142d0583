//! What the windows and the results must hold.

use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::Result;
use mortise_simulator::memory::{Memory, Shape, Surroundings};
use mortise_simulator::numbers::{Numbers, Value};
use mortise_simulator::rng;

use crate::case::Case;
use crate::data;

/// Data repeats after so many elements. It is a prime.
const PERIOD: usize = 509;

/// The local side of one access.
pub(super) struct Access<'a> {
    pub target: usize,
    pub number: usize,
    pub origin: Memory<'a>,
    pub result: Memory<'a>,
    /// What the result repeats.
    pub expected: Vec<u8>,
}

/// What the accesses do. A window is blocks with gaps between, and an access goes to one block.
pub(super) struct Model<'a> {
    pub case: &'a Case,
    pub ranks: usize,
    pub accesses: usize,
    pub numbers: Numbers,
    count: usize,
    /// Those of the target, the origin and the result.
    pub shapes: [Shape; 3],
}

impl<'a> Model<'a> {
    pub fn new(case: &'a Case, ranks: usize, tolerance: f64) -> Result<Self> {
        let element = data::element(case).unwrap_or(Predefined::Int);
        let [target, origin, result] = ["target_type", "origin_type", "result_type"]
            .map(|it| Shape::named(case.word(it), element));
        let shapes = [target?, origin?, result?];
        let asked =
            if case.word("count").is_empty() { 1 } else { case.count("count", element.size()) };
        let fits = |count: &usize| shapes.iter().all(|shape| count.is_multiple_of(shape.elements));
        let (count, accesses) = ((asked..).find(fits).unwrap_or(0), case.number("accesses").max(1));
        let op = data::builtin(case.word("op")).unwrap_or(Builtin::Replace);
        let origins = if case.contract == "contended_accumulate" { ranks } else { 1 };
        let exact = Numbers::exact(element, op, 1 + origins * accesses);
        let numbers =
            if tolerance > 0.0 && exact.is_real() { exact.rounding(tolerance) } else { exact };
        Ok(Self { case, ranks, accesses, numbers, count, shapes })
    }

    /// The ranks that have a window.
    pub fn targets(&self) -> std::ops::Range<usize> {
        usize::from(self.case.word("first_window") == "empty" && self.ranks > 1)..self.ranks
    }

    /// The block of an access. An origin's accumulates all meet in one.
    pub fn block(&self, origin: usize, access: usize) -> usize {
        match &*self.case.contract {
            "put" | "get" => origin * self.accesses + access,
            "accumulate" | "get_accumulate" => origin,
            _ => 0,
        }
    }

    fn blocks(&self) -> usize {
        self.block(self.ranks - 1, self.accesses - 1) + 1
    }

    /// Blank memory that is laid out like a window.
    pub fn image(&self) -> Memory<'_> {
        let blocks = vec![(self.count, &self.shapes[0]); self.blocks()];
        Memory::new(&blocks, &Vec::from_iter(0..blocks.len()), 1, Surroundings::default())
    }

    /// Every third get-accumulate only fetches.
    pub fn op(&self, access: usize) -> Builtin {
        match &*self.case.contract {
            "get" => Builtin::NoOp,
            "get_accumulate" if access % 3 == 1 => Builtin::NoOp,
            _ => self.numbers.op,
        }
    }

    /// One period of a block's first content, which is the term 0, or of an access's operands.
    fn values(&self, target: usize, block: usize, term: usize) -> Vec<Value> {
        let stream = rng(0, [target, block, term]).u64(..);
        (0..self.count.min(PERIOD)).map(|at| self.numbers.operand(stream, term, at)).collect()
    }

    fn operands(&self, origin: usize, target: usize, access: usize) -> Vec<Value> {
        let earlier = if self.case.contract == "contended_accumulate" { origin } else { 0 };
        self.values(target, self.block(origin, access), 1 + earlier * self.accesses + access)
    }

    /// Carries out one access on the `values` of its block.
    fn apply(&self, values: &mut [Value], operands: Vec<Value>, access: usize) {
        let numbers = Numbers { op: self.op(access), ..self.numbers };
        values.iter_mut().zip(operands).for_each(|(old, new)| *old = numbers.apply(new, *old));
    }

    /// The window of `target` before any access.
    pub fn before(&self, target: usize) -> Memory<'_> {
        let image = self.image();
        for block in 0..self.blocks() {
            image.write(block, &self.numbers.encode(self.values(target, block, 0)));
        }
        image
    }

    /// An error unless `image` is the window of `target` after all accesses.
    pub fn check_window(&self, target: usize, image: &Memory<'_>) -> Result<(), String> {
        let mut blocks = Vec::from_iter((0..self.blocks()).map(|it| self.values(target, it, 0)));
        for origin in 0..self.ranks {
            for access in 0..self.accesses {
                let operands = self.operands(origin, target, access);
                self.apply(&mut blocks[self.block(origin, access)], operands, access);
            }
        }
        for (block, values) in blocks.into_iter().enumerate() {
            image.compare(block, &self.numbers.encode(values), &self.numbers)?;
        }
        image.require_blank_gaps()
    }

    /// The accesses of rank `me` to one target.
    pub fn prepare(&self, me: usize, target: usize) -> Vec<Access<'_>> {
        let (mut values, fetches) = (Vec::new(), self.case.contract.starts_with("get"));
        let access = |number| {
            if number == 0 || self.block(me, number) != self.block(me, 0) {
                values = self.values(target, self.block(me, number), 0);
            }
            let lengths = [
                0,
                if self.op(number) == Builtin::NoOp { 0 } else { self.count },
                if fetches { self.count } else { 0 },
            ];
            let [origin, result] = [1, 2].map(|it| {
                Memory::one(lengths[it], &self.shapes[it], data::surroundings(self.case, it))
            });
            let operands = self.operands(me, target, number);
            origin.write(0, &self.numbers.encode(operands.iter().copied()));
            let expected = self.numbers.encode(values.iter().copied().filter(|_| fetches));
            self.apply(&mut values, operands, number);
            Access { target, number, origin, result, expected }
        };
        (0..self.accesses).map(access).collect()
    }
}
