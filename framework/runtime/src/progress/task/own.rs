//! The runtime's own futures: starting one, and the small collectives that they take part in.

use std::future::poll_fn;
use std::task::Poll;

use mortise_abi::coll::{Call, Operation, Side};
use mortise_abi::task::{Routine, Task as _};
use mortise_abi::{Buffer, Context, RequestId};
use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::Result;

use super::{Task, TaskState};
use crate::Status;
use crate::objects::Comm;
use crate::objects::op::predefined_reduction;
use crate::progress::request::{Kind, Request};

impl Comm {
    /// A request that ends when `outcome` gives something. It is asked in each round of progress,
    /// and must not itself wait or make progress.
    pub(crate) fn when(
        &self,
        mut outcome: impl FnMut() -> Option<Result<Status>> + 'static,
    ) -> Result<Request> {
        self.start_task(self.context(), |task| {
            poll_fn(move |_| {
                outcome().map(Poll::Ready).unwrap_or_else(|| {
                    task.wake(&task.team().engine);
                    Poll::Pending
                })
            })
        })
    }

    /// A request that ends with a future of the runtime's own, whose messages travel in `context`.
    pub(crate) fn start_task<F: Future<Output = Result<Status>> + 'static>(
        &self,
        context: Context,
        future: impl FnOnce(Task) -> F,
    ) -> Result<Request> {
        let engine = self.engine();
        let id = engine.requests.add(Kind::Local, |record| {
            (record.comm, record.capacity) = (Some(self.clone()), usize::MAX);
        })?;
        self.start_task_as(id, context, future);
        Ok(engine.requests.handle(id))
    }

    /// Like `start_task`, under an active request that exists already.
    pub(crate) fn start_task_as<F: Future<Output = Result<Status>> + 'static>(
        &self,
        id: RequestId,
        context: Context,
        future: impl FnOnce(Task) -> F,
    ) {
        let (engine, task) = (self.engine(), Task::begin(&self.team(), context));
        let (this, future) = (task.clone(), future(task.clone()));
        let future = async move { future.await.map(|status| this.status.set(status)) };
        // SAFETY: the future borrows nothing, and the task drops it before it ends.
        match unsafe { Routine::new::<Self, _>(task.handle(), future) } {
            Ok(routine) => task.routine.set(Some(routine)),
            Err(error) => task.note_failure(engine, error),
        }
        task.request.set(id);
        task.resume(engine);
    }
}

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

    /// Whether `flag` holds on any rank of the self.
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
