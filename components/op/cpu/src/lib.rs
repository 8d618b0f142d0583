//! op/cpu: a kernel for each predefined operation on each type that it applies to.

mod half;
mod loops;
mod operators;
mod select;
mod wide;

use mortise_sdk::op::{Element, Op, Operator, Reducer};
use mortise_sdk::{Host, Params, component};

component! {
    /// Every predefined operation, in loops that the compiler vectorises.
    op, "cpu", priority = 0, open = |_: &Host, cpu: Cpu| Ok(cpu)
}

#[derive(Params)]
pub struct Cpu {
    /// Whether to use AVX2 on a processor that has it. The results are the same.
    #[param(default = true, level = 5)]
    pub avx2: bool,
}

impl Op for Cpu {
    fn kernel(&self, operator: Operator, element: Element) -> Option<Reducer> {
        Some(select::variants(operator, element)?.best(self.avx2))
    }
}
