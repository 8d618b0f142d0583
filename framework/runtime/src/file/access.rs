//! Reads and writes. Every form is one future, which the blocking forms wait for.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use mortise_abi::coll::{Call, Operation, Side};
use mortise_abi::io::{Direction, Transfer};
use mortise_abi::task::Task as _;
use mortise_abi::{Buffer, Class};
use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::Result;

use super::representation::Piece;
use super::{File, View, non_negative};
use crate::op::predefined_reduction;
use crate::task::Task;
use crate::{Data, Request, Status, Type};

/// Bytes of converted data that exist at once.
const CONVERSION_ROOM: usize = 1 << 20;

/// Where in the view an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// This many etypes in.
    At(i64),
    Individual,
    /// At the shared pointer; in a collective access, in rank order.
    Shared,
}

/// Whether all ranks make an access together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Together {
    No,
    Yes,
}

impl File {
    /// Reads or writes, and returns how much of `data` was moved.
    pub fn access(
        &self,
        direction: Direction,
        position: Position,
        together: Together,
        data: Data<'_>,
    ) -> Result<Status> {
        self.finish(self.start_access(direction, position, together, data)?)
    }

    /// Starts a read or a write. Pointers move at once, by all that was asked for.
    pub fn start_access(
        &self,
        direction: Direction,
        position: Position,
        together: Together,
        data: Data<'_>,
    ) -> Result<Request> {
        let (view, collective) = (self.view(), together == Together::Yes);
        self.require(direction)?;
        if collective {
            self.require_no_split()?;
        }
        // A rank whose own arguments are wrong still takes its part, so that no other hangs.
        let (file, outcome) = match self.place(&view, direction, position, collective, &data) {
            Ok(file) => (file, Ok(())),
            Err(error) if collective => (view.range(0, 0)?, Err(error)),
            Err(error) => return Err(error),
        };
        let memory = data.buffer().slice(0, if file.is_empty() { 0 } else { data.len() });
        let mut transfer = Transfer::new(direction, file, memory);
        (transfer.collective, transfer.atomic) = (collective, self.is_atomic());
        transfer.view_number = view.number;

        let job =
            Job { file: self.clone(), view, base: data.base(), ty: data.ty().clone(), transfer };
        let context =
            if collective { self.0.comm.team().next_call() } else { self.0.comm.context() };
        self.0.comm.start_task(context, |task| {
            let job = Rc::new(job);
            task.keep(Box::new(job.clone()));
            async move {
                let moved =
                    if collective { job.in_turn(&task).await } else { job.run(&task).await };
                let len = outcome.and(job.file.named(moved))?;
                Ok(Status { len, ..Request::EMPTY_STATUS })
            }
        })
    }

    /// Takes part in a collective access with no data, for a rank that is about to report a bad
    /// argument. Otherwise the others would hang.
    pub fn abstain(&self, direction: Direction, position: Position) {
        let (byte, requests) = (Type::predefined(Predefined::Byte), &self.0.comm.engine().requests);
        let started = self.start_access(direction, position, Together::Yes, Data::empty(&byte));
        if let Ok(id) = started.and_then(|request| requests.id(request)) {
            requests.release(id);
        }
    }

    /// Begins a split collective.
    pub fn begin_split(
        &self,
        direction: Direction,
        position: Position,
        data: Data<'_>,
    ) -> Result<()> {
        self.0.split.set(Some(self.start_access(direction, position, Together::Yes, data)?));
        Ok(())
    }

    /// Ends it.
    pub fn end_split(&self) -> Result<Status> {
        let none = || Class::IO.error("no split collective has begun");
        self.finish(self.named(self.0.split.take().ok_or_else(none))?)
    }

    fn finish(&self, request: Request) -> Result<Status> {
        self.0.comm.wait_for(self.0.comm.engine().requests.id(request)?).result()
    }

    /// The file's bytes for an access, after moving the pointer that it uses.
    fn place(
        &self,
        view: &View,
        direction: Direction,
        position: Position,
        collective: bool,
        data: &Data<'_>,
    ) -> Result<Buffer> {
        let measure = || {
            let mut len = data.len();
            if view.representation.converts(direction) && len > 0 {
                let stored = view.representation.lay_out(data.ty(), &self.0.comm.engine().lane)?;
                len = stored.bytes_in(len / data.ty().size())?;
            }
            Ok::<_, mortise_plugin::Error>((len, view.etypes_in(len)?))
        };
        let measured = measure();
        let etypes = measured.as_ref().map_or(0, |(_, etypes)| *etypes);
        let start = match position {
            Position::At(offset) => {
                self.require_random_access().and(non_negative("offset", offset))?
            }
            Position::Individual => {
                self.0.position.replace(self.position()?.saturating_add(etypes))
            }
            Position::Shared if collective => self.advance_in_order(etypes)?,
            Position::Shared => self.advance_shared(etypes)?,
        };
        view.range(start, measured?.0)
    }
}

/// One access, and all that must live until it ends.
struct Job {
    file: File,
    view: Rc<View>,
    base: *mut u8,
    ty: Type,
    transfer: Transfer,
}

impl Job {
    /// Collective accesses run one at a time, in the order of their calls. That bounds their
    /// memory, and keeps the pieces of converted ones in the same order on all ranks.
    async fn in_turn(self: &Rc<Self>, task: &Task) -> Result<usize> {
        let (started, finished) = (&self.file.0.started, &self.file.0.finished);
        let turn = started.replace(started.get() + 1);
        poll_fn(|_| {
            if finished.get() == turn {
                return Poll::Ready(());
            }
            task.poll_again(false);
            Poll::Pending
        })
        .await;
        let moved = self.run(task).await;
        finished.set(turn + 1);
        moved
    }

    /// Returns the bytes of memory that were moved.
    async fn run(self: &Rc<Self>, task: &Task) -> Result<usize> {
        if self.view.representation.converts(self.transfer.direction) {
            return self.run_converting(task).await;
        }
        self.hand_over(task, &self.transfer).await
    }

    async fn hand_over(&self, task: &Task, transfer: &Transfer) -> Result<usize> {
        // SAFETY: the task keeps this job, and `transfer` outlives the routine, which ends here.
        unsafe { self.file.0.module.start(transfer, task.handle()) }?.await?;
        Ok(transfer.moved.get())
    }

    /// A piece has a task of its own, so that the components' scratch memory does not pile up.
    async fn hand_over_piece(&self, task: &Task, transfer: &Transfer) -> Result<usize> {
        let outcome = Cell::new(Ok(0));
        let moved = &outcome;
        let piece = move |own: Task| async move {
            moved.set(self.hand_over(&own, transfer).await);
            Ok::<_, mortise_plugin::Error>(())
        };
        // SAFETY: all that the future borrows outlives the step, which ends here.
        let step = unsafe { task.subtask(piece) }?;
        task.ended(step).await?;
        outcome.replace(Ok(0))
    }

    /// Moves the data a piece at a time. In a collective access a rank that has finished, or
    /// failed, goes on with empty pieces until all have.
    async fn run_converting(self: &Rc<Self>, task: &Task) -> Result<usize> {
        let Transfer { direction, file, memory, collective, .. } = self.transfer;
        let room = if self.transfer.atomic { file.len() } else { CONVERSION_ROOM.min(file.len()) };
        let stored = task.scratch(room)?;
        let fill = |start, room| self.view.representation.fill(start, &self.ty, memory.len(), room);
        let (mut done, mut file_done, mut outcome) = (Piece::default(), 0, Ok(()));
        let mut has_more = !file.is_empty();
        while if collective { any_rank(task, has_more).await? } else { has_more } {
            let mut piece = if has_more { fill(done, room) } else { done };
            if direction == Direction::Write && piece.stored > 0 {
                outcome = self.convert(task, piece, stored).await;
                piece = if outcome.is_ok() { piece } else { done };
            }
            let (part, staged) =
                (file.slice(file_done, piece.stored), Buffer::contiguous(stored, piece.stored));
            let mut transfer = self.transfer.clone();
            (transfer.file, transfer.memory) = (part, staged);
            let moved = self.hand_over_piece(task, &transfer).await;
            let arrived = fill(done, *moved.as_ref().unwrap_or(&0));
            outcome = outcome.and(moved.map(drop));
            if direction == Direction::Read && arrived.stored > 0 {
                outcome = self.convert(task, arrived, stored).await;
            }
            (done, file_done) = (arrived.next(), file_done + arrived.stored);
            let whole = arrived.stored > 0 && arrived.stored == piece.stored;
            has_more = outcome.is_ok() && whole && file_done < file.len();
        }
        outcome.map(|()| done.offset)
    }

    async fn convert(self: &Rc<Self>, task: &Task, piece: Piece, stored: *mut u8) -> Result<()> {
        let job = Rc::as_ptr(self);
        // SAFETY: the task keeps the job and the scratch memory until this step has ended.
        let step = task.call_outside(move || unsafe {
            let Self { view, base, ty, transfer, .. } = &*job;
            view.representation.convert(transfer.direction, (*base, ty), piece, stored)
        });
        task.ended(step?).await
    }
}

/// Whether `flag` holds on any rank of the task.
async fn any_rank(task: &Task, flag: bool) -> Result<bool> {
    let byte = task.scratch(1)?;
    let side = Side::single(Buffer::contiguous(byte, 1));
    let call = Call::new(Operation::ALLREDUCE, side, side).overlapping(true);
    let call = call.reducing(predefined_reduction(Builtin::Bor, Predefined::Byte)?);
    // SAFETY: the byte is the task's, and is read only when the collective has ended.
    unsafe {
        byte.write(flag.into());
        let step = task.collective(task.team().handle(), &call, "")?;
        task.ended(step).await?;
        Ok(byte.read() != 0)
    }
}
