//! Reduction operations as components see them.

use mortise_abi::{Arithmetic, Buffer, Class, Number, Reduction};
use mortise_datatype::{Category, Encoding, Predefined};
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};

/// What [`Reduction::user`] points to: `[left, right, out]` under a user's function. It runs outside
/// the lock, on operands that are alive as for [`Reduction::apply`].
pub(crate) type UserReduction = Box<dyn Fn(&[Buffer; 3]) -> Result<()>>;

#[inline(always)]
pub(crate) fn predefined_reduction(op: Builtin, element: Predefined) -> Result<Reduction> {
    let kernel = mortise_op::kernel(op, element).ok_or_else(|| misfit(op, element.name()))?;
    let identity = ((op.index() + 1) << 16) | element.index();
    // SAFETY: the kernel is the one for this element.
    Ok(unsafe { Reduction::predefined(kernel, element.size(), identity) })
}

/// The inverse of [`Reduction::identity`].
pub(crate) fn reduction_with_identity(identity: u32) -> Result<Reduction> {
    match operands_of(identity) {
        Some((op, element)) => predefined_reduction(op, element),
        None => Err(Class::OP.error(format!("no operation has the identity {identity:#x}"))),
    }
}

fn operands_of(identity: u32) -> Option<(Builtin, Predefined)> {
    let op = Builtin::from_index((identity >> 16).wrapping_sub(1));
    op.zip(Predefined::from_index(identity & 0xffff))
}

/// What a predefined reduction computes.
pub(crate) fn arithmetic(reduction: &Reduction) -> Option<Arithmetic> {
    let (op, element) = operands_of(reduction.identity())?;
    let parts = if element.category() == Category::Complex { 2 } else { 1 };
    let number = match element.encoding() {
        Encoding::Float => Number::Float((element.size() / parts) as u8),
        Encoding::LongDouble => Number::LongDouble,
        _ => Number::Other,
    };
    Some(Arithmetic { operation: op.name().into(), datatype: element.name().into(), number })
}

#[cold]
pub(crate) fn misfit(op: Builtin, subject: &str) -> Error {
    Class::OP.error(format!("op is {}, which does not apply to {subject}", op.name()))
}
