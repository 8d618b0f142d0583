//! Carries out one read or write, converting the data if the view asks for it.

use std::cell::Cell;
use std::rc::Rc;

use mortise_abi::Buffer;
use mortise_abi::io::{Direction, Transfer};
use mortise_abi::task::Task as _;
use mortise_plugin::Result;

use super::representation::{Piece, Representation};
use super::{File, View};
use crate::Status;
use crate::objects::{Data, Type};
use crate::progress::request::Request;
use crate::progress::task::Task;

/// Bytes of converted data that exist at once.
const CONVERSION_ROOM: usize = 1 << 20;

/// One access, and all that must live until it ends.
pub(super) struct Job {
    file: File,
    view: Rc<View>,
    base: *mut u8,
    ty: Type,
    transfer: Transfer,
}

/// How many nonblocking accesses a rank has under way, on all its files.
#[derive(Default)]
pub(crate) struct Accesses(pub Cell<usize>);

/// Counts a nonblocking access there and in its file.
struct UnderWay(File);

impl UnderWay {
    fn new(file: &File) -> Self {
        let this = Self(file.clone());
        this.counts().iter().for_each(|count| count.update(|count| count + 1));
        this
    }

    fn counts(&self) -> [&Cell<usize>; 2] {
        let File(file) = &self.0;
        [&file.under_way, &file.comm.engine().state::<Accesses>().0]
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.counts().iter().for_each(|count| count.update(|count| count - 1));
    }
}

impl Job {
    /// The memory of `transfer` is `data`, or its start.
    pub fn new(file: &File, view: Rc<View>, data: &Data<'_>, transfer: Transfer) -> Self {
        Self { file: file.clone(), view, base: data.base(), ty: data.ty().clone(), transfer }
    }

    /// The request reports the error of `checked`, if there is one, once the job has run.
    pub fn start(self, checked: Result<()>) -> Result<Request> {
        let (comm, collective) = (self.file.0.comm.clone(), self.transfer.collective);
        let context = if collective { comm.team().next_call() } else { comm.context() };
        comm.start_task(context, |task| {
            let under_way = self.transfer.is_nonblocking().then(|| UnderWay::new(&self.file));
            let job = Rc::new(self);
            task.keep(Box::new(job.clone()));
            async move {
                let moved =
                    if collective { job.in_turn(&task).await } else { job.run(&task).await };
                drop(under_way);
                let len = checked.and(job.file.named(moved))?;
                Ok(Status { len, ..Request::EMPTY_STATUS })
            }
        })
    }

    /// Collective accesses run one at a time, in the order of their calls. That bounds their
    /// memory, and keeps the pieces of converted ones in the same order on all ranks.
    async fn in_turn(self: &Rc<Self>, task: &Task) -> Result<usize> {
        let _turn = self.file.0.turns.take(task.handle()).await;
        self.run(task).await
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
        let capacity =
            if self.transfer.atomic { file.len() } else { CONVERSION_ROOM.min(file.len()) };
        let stored = task.scratch(capacity)?;
        let fill = |start, capacity| {
            self.view.representation.fill(start, &self.ty, memory.len(), capacity)
        };
        let (mut done, mut file_done, mut outcome) = (Piece::default(), 0, Ok(()));
        let mut has_more = !file.is_empty();
        while if collective { task.any_rank(has_more).await? } else { has_more } {
            let mut piece = if has_more { fill(done, capacity) } else { done };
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
        let step = task.call_outside(move || unsafe { (*job).convert_now(piece, stored) });
        task.ended(step?).await
    }

    /// Converts `piece` of the items to or from `stored`. It may run outside the lock.
    ///
    /// # Safety
    /// `stored` has `piece.stored` bytes.
    unsafe fn convert_now(&self, piece: Piece, stored: *mut u8) -> Result<()> {
        let (base, ty, direction) = (self.base, &self.ty, self.transfer.direction);
        if let Representation::User(user) = &self.view.representation {
            let convert = user.conversion(direction);
            return convert
                .map_or(Ok(()), |convert| convert(base, ty, piece.elements, stored, piece.index));
        }
        let mut native = vec![0; piece.native];
        // SAFETY: `Data` vouched for the items, and both other buffers have the piece's bytes.
        unsafe {
            let stored = std::slice::from_raw_parts_mut(stored, piece.stored);
            if direction == Direction::Write {
                ty.pack(base, piece.offset, native.as_mut_ptr(), piece.native);
                ty.to_external(piece.offset, &native, stored);
            } else {
                ty.from_external(piece.offset, stored, &mut native);
                ty.unpack(base, piece.offset, native.as_ptr(), piece.native);
            }
        }
        Ok(())
    }
}
