//! A plugin of a framework that Mortise does not know.

mod interface;

use interface::{Order, Orders};
use mortise_plugin::{Params, component};

component! {
    /// Takes the ranks at a stride.
    Orders, "strided", priority = 10, open = |_, strided: Strided| Ok(strided)
}

#[derive(Params)]
struct Strided {
    /// From one vertex's rank to the next one's.
    #[param(default = 1, range = "1..", agreed)]
    stride: u32,
}

impl Order for Strided {
    fn rank_at(&self, vertex: u32, count: u32) -> u32 {
        vertex * self.stride % count
    }
}
