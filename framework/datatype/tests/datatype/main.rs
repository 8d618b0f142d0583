mod cases;
mod external;
mod model;
mod properties;
mod random;

use std::ops::ControlFlow;

use mortise_datatype::Datatype;

fn blocks(datatype: &Datatype, offset: usize, len: usize) -> Vec<(isize, usize)> {
    let mut blocks = Vec::new();
    datatype.blocks(offset, len, |at, len| {
        blocks.push((at, len));
        ControlFlow::Continue(())
    });
    blocks
}
