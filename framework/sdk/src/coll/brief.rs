//! What an algorithm can do without a task.

use mortise_abi::coll::Call;

use super::{Buf, BufMut, Op, View};

/// One rank's part in a call that is [attempted](super::Algorithm::attempting). It cannot send or
/// wait, which leaves work in shared memory.
#[derive(Clone, Copy)]
pub struct Brief<'a>(&'a Call);

impl<'a> Brief<'a> {
    /// # Safety
    /// The contract of [`Module::attempt`](mortise_abi::coll::Module::attempt) holds for `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(call: &'a Call) -> Self {
        Self(call)
    }

    /// The call's arguments, if `V` is their view.
    #[inline(always)]
    pub fn view<V: View<'a>>(&self) -> Option<V> {
        // SAFETY: by the contract of `new`.
        unsafe { V::from_call(self.0) }
    }

    /// This process's rank.
    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.0.rank as usize
    }

    /// How many ranks the team has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.0.size as usize
    }

    /// Copies `from` to the start of `to`.
    ///
    /// # Panics
    /// If it does not fit.
    #[inline(always)]
    pub fn copy<A>(&self, from: Buf<'_, A>, to: BufMut<'_>) {
        assert!(from.len() <= to.len(), "the data do not fit");
        // SAFETY: both are alive, and `to` is writable and long enough.
        unsafe { from.raw().copy_to(to.raw()) };
    }

    /// `out = left op right`, where `out` may be `left` or `right`.
    ///
    /// # Panics
    /// If their lengths differ, or `op` is a user's operation.
    #[inline(always)]
    pub fn reduce<L, R>(&self, op: Op<'_>, left: Buf<'_, L>, right: Buf<'_, R>, out: BufMut<'_>) {
        assert!(left.len() == out.len() && right.len() == out.len(), "operands differ in length");
        // SAFETY: all three are alive and equally long, and `out` is writable.
        let has_kernel = unsafe { op.apply(&[*left.raw(), *right.raw(), *out.raw()]) };
        assert!(has_kernel, "a user's operation needs a task");
    }
}
