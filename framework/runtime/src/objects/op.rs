//! Reduction operations, applied to buffers of any layouts.
//!
//! Invariant: a kernel is paired only with the element that it was made for, and a reduction's
//! `user` points to a [`BoundFunction`] that its caller keeps.

use std::rc::Rc;

use mortise_abi::{Arithmetic, Buffer, Class, Number, Reduction};
use mortise_datatype::{Category, Encoding, Predefined};
use mortise_op::Builtin;
use mortise_plugin::{Error, Interface, Result};

use crate::objects::data::no_memory;
use crate::objects::{Data, Type};
use crate::progress::lock::RuntimeLock;

/// `inout[i] = input[i] op inout[i]` for `count` items in the type's own layout. It runs outside
/// the lock, so it must not clone or drop the type.
pub type UserFunction = dyn Fn(*mut u8, *mut u8, usize, &Type);

/// A reduction operation.
#[derive(Clone)]
pub enum Op {
    Builtin(Builtin),
    User { function: Rc<UserFunction>, commutative: bool },
}

/// A user's operation on one type: what [`Reduction::user`] points to.
pub(crate) struct BoundFunction {
    function: Rc<UserFunction>,
    ty: Type,
}

impl Op {
    /// Whether its operands may change places.
    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Builtin(op) => op.is_commutative(),
            Self::User { commutative, .. } => *commutative,
        }
    }

    /// The operation on items of `ty`. It gives `keep` what must outlive the result.
    #[inline(always)]
    pub(crate) fn bind(
        &self,
        ty: &Type,
        keep: impl FnOnce(Box<BoundFunction>),
    ) -> Result<Reduction> {
        match self {
            Self::Builtin(op @ (Builtin::Replace | Builtin::NoOp)) => {
                Err(misfit(*op, "a reduction; it is for one-sided calls"))
            }
            Self::Builtin(op) => match ty.reduction(*op)? {
                Some(reduction) => Ok(reduction),
                None if ty.size() == 0 => Ok(Reduction::NONE),
                None => Err(misfit(*op, "a datatype of mixed elements")),
            },
            Self::User { function, commutative } => {
                let bound = Box::new(BoundFunction { function: function.clone(), ty: ty.clone() });
                let user = (&raw const *bound).cast();
                keep(bound);
                // SAFETY: the caller keeps the box.
                Ok(unsafe { Reduction::user_defined(user, ty.size(), *commutative) })
            }
        }
    }

    /// `inout = input op inout`, as `MPI_Reduce_local`. Both have the same type and count.
    pub fn reduce_local(&self, input: Data<'_>, inout: Data<'_>, lock: &RuntimeLock) -> Result<()> {
        assert!(input.len() == inout.len(), "operands differ in length");
        let mut _bound = None;
        let reduction = self.bind(inout.ty(), |bound| _bound = Some(bound))?;
        let operands = [input.buffer(), inout.buffer(), inout.buffer()];
        // SAFETY: `Data` vouches for the operands, and `_bound` lives to the end.
        unsafe {
            if !inout.is_empty() && !reduction.apply(&operands) {
                lock.unlocked(|| UserReduction::new(&reduction, operands).run())?;
            }
        }
        Ok(())
    }
}

#[inline]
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
fn misfit(op: Builtin, subject: &str) -> Error {
    Class::OP.error(format!("op is {}, which does not apply to {subject}", op.name()))
}

/// One application of a user's function to `[left, right, out]`.
pub(crate) struct UserReduction {
    bound: *const BoundFunction,
    operands: [Buffer; 3],
}

impl UserReduction {
    pub fn new(reduction: &Reduction, operands: [Buffer; 3]) -> Self {
        Self { bound: reduction.user().cast(), operands }
    }

    /// It changes no reference count, so it can run outside the lock.
    ///
    /// # Safety
    /// The reduction and the operands are alive, as for [`Reduction::apply`].
    pub unsafe fn run(&self) -> Result<()> {
        /// Bounds the memory for operands that are not in the user's layout already.
        const PIECE: usize = 256 << 10;
        // SAFETY: by the contract above.
        let BoundFunction { function, ty } = unsafe { &*self.bound };
        let (len, item) = (self.operands[2].len(), ty.size().max(1));
        let items = (PIECE / ty.extent().unsigned_abs().max(item)).clamp(1, (len / item).max(1));
        let (mut left_room, mut out_room) = (Vec::new(), Vec::new());
        for start in (0..len).step_by(items * item) {
            let piece = (items * item).min(len - start);
            let [left, right, out] = self.operands.map(|operand| operand.slice(start, piece));
            // SAFETY: the operands are alive, and each room spans `items` items.
            unsafe {
                let input = match in_user_layout(ty, &left) {
                    Some(base) => base,
                    None => stage(ty, &left, &mut left_room, items)?,
                };
                let direct = in_user_layout(ty, &out).filter(|_| out != left);
                if direct.is_some() && out != right {
                    right.copy_to(&out);
                }
                let inout = direct.map_or_else(|| stage(ty, &right, &mut out_room, items), Ok)?;
                function(input, inout, piece / item, ty);
                if direct.is_none() {
                    ty.buffer(inout, piece).copy_to(&out);
                }
            }
        }
        Ok(())
    }
}

/// The base address at which `buffer` is items of `ty`, if there is one.
///
/// # Safety
/// The layout of `buffer` is alive.
unsafe fn in_user_layout(ty: &Type, buffer: &Buffer) -> Option<*mut u8> {
    let model = ty.buffer(std::ptr::null_mut(), buffer.len());
    if let (Some(address), Some(offset)) = (buffer.as_contiguous(), model.as_contiguous()) {
        let base = address.wrapping_sub(offset.addr());
        return address.addr().is_multiple_of(ty.alignment()).then_some(base);
    }
    // SAFETY: both layouts are alive.
    let [own, wanted] = [buffer, &model].map(|b| unsafe { b.layout() }.map(|l| l.object().head()));
    let (base, offset) = buffer.origin();
    (own == wanted).then(|| base.wrapping_offset((offset / ty.size()) as isize * ty.extent()))
}

/// Copies `data` into `room` in the layout of `ty`, and returns the base address.
///
/// # Safety
/// `data` is alive, and has at most `items` items.
unsafe fn stage(ty: &Type, data: &Buffer, room: &mut Vec<u128>, items: usize) -> Result<*mut u8> {
    let (lowest, span) = ty.span(items).ok_or_else(|| no_memory(usize::MAX))?;
    let lowest_aligned = lowest - lowest.rem_euclid(size_of::<u128>() as isize);
    room.try_reserve_exact(span / size_of::<u128>() + 2).map_err(|_| no_memory(span))?;
    let base = room.as_mut_ptr().cast::<u8>().wrapping_offset(-lowest_aligned);
    // SAFETY: the room spans the items.
    unsafe { data.copy_to(&ty.buffer(base, data.len())) };
    Ok(base)
}
