//! The operation that a reducing algorithm applies.

use std::marker::PhantomData;

use mortise_abi::{Host, Reduction};
use mortise_plugin::Result;

/// The operation of a reduction, with the type that it works on.
///
/// ```
/// use mortise_sdk::Result;
/// use mortise_sdk::coll::{Allreduce, Coll};
///
/// async fn scan<'a>(cx: Coll<'a>, Allreduce { send, receive, op }: Allreduce<'a>) -> Result<()> {
///     cx.copy(send, receive)?;
///     if cx.rank() > 0 {
///         let lower = cx.scratch(send.len())?;
///         cx.receive(lower, cx.rank() - 1).await?;
///         cx.reduce(op, lower, receive, receive).await?;
///     }
///     if cx.rank() + 1 < cx.size() {
///         cx.send(receive, cx.rank() + 1).await?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Op<'a> {
    pub(super) reduction: Reduction,
    pub(super) lives: PhantomData<&'a ()>,
}

impl Op<'static> {
    /// A predefined operation on a predefined type, such as `("MPI_MAX", "MPI_INT64_T")`.
    pub fn predefined(host: &Host, operation: &str, datatype: &str) -> Result<Self> {
        Ok(Self { reduction: host.reduction(operation, datatype)?, lives: PhantomData })
    }
}

impl std::ops::Deref for Op<'_> {
    type Target = Reduction;

    #[inline]
    fn deref(&self) -> &Reduction {
        &self.reduction
    }
}
