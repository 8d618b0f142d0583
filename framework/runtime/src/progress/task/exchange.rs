//! The small collectives that the runtime's own futures take part in.

use mortise_abi::Buffer;
use mortise_abi::coll::{Call, Operation, Side};
use mortise_abi::task::Task as _;
use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::Result;

use super::TaskState;
use crate::progress::reduction::predefined_reduction;

impl TaskState {
    /// The bytes of every rank that the task's messages go to.
    pub async fn allgather<const N: usize>(&self, own: [u8; N]) -> Result<Vec<[u8; N]>> {
        let ranks = self.team().targets().len();
        let (send, receive) = (self.scratch(N)?, self.scratch(N * ranks)?);
        let blocks = Side::equal(Buffer::contiguous(receive, N * ranks), ranks, N);
        let call =
            Call::new(Operation::ALLGATHER, Side::single(Buffer::contiguous(send, N)), blocks);
        // SAFETY: the memory is the task's, and is read only when the collective has ended.
        unsafe {
            send.cast::<[u8; N]>().write(own);
            let step = self.collective(self.team().handle(), &call, "")?;
            self.ended(step).await?;
            Ok(std::slice::from_raw_parts(receive.cast(), ranks).to_vec())
        }
    }

    /// Whether `flag` holds on any rank of the team.
    pub async fn any_rank(&self, flag: bool) -> Result<bool> {
        let byte = self.scratch(1)?;
        let side = Side::single(Buffer::contiguous(byte, 1));
        let call = Call::new(Operation::ALLREDUCE, side, side).overlapping(true);
        let call = call.reducing(predefined_reduction(Builtin::Bor, Predefined::Byte)?);
        // SAFETY: the byte is the task's, and is read only when the collective has ended.
        unsafe {
            byte.write(flag.into());
            let step = self.collective(self.team().handle(), &call, "")?;
            self.ended(step).await?;
            Ok(byte.read() != 0)
        }
    }
}
