//! The buffer of a partitioned operation, and the messages that carry its parts.
//!
//! Invariant: messages address only a channel's own buffer, for which [`Data`] vouched, or its
//! cut. They are steps of a [`Line`]'s task, which keeps the channel.

use std::cell::Cell;
use std::rc::Rc;

use mortise_abi::task::Task as _;
use mortise_abi::{Buffer, Class, Context, RequestId};
use mortise_plugin::Result;

use crate::request::Kind;
use crate::task::Task;
use crate::{Comm, Data, PROC_NULL, Status, Type};

/// Above the number of every partition.
const CUT_TAG: u32 = i32::MAX as u32;

/// How a buffer is divided.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Cut {
    pub partitions: usize,
    /// Bytes in each.
    pub len: usize,
}

/// What both ends hold.
pub(super) struct Channel {
    pub comm: Comm,
    context: Context,
    /// `None` for `PROC_NULL`.
    pub other: Option<u32>,
    pub tag: i32,
    buffer: Buffer,
    pub cut: Cut,
    /// The sender's cut, once it has been sent or received.
    shared_cut: Cell<Cut>,
    pub ty: Type,
}

impl Channel {
    pub fn new(
        comm: &Comm,
        kind: Kind,
        first: Data<'_>,
        partitions: usize,
        other: i32,
        tag: i32,
    ) -> Result<Rc<Self>> {
        if !(1..=CUT_TAG as usize).contains(&partitions) {
            let rule = format!("partitions is {partitions}, but it must be from 1 to {CUT_TAG}");
            return Err(Class::ARG.error(rule));
        }
        if tag < 0 {
            let rule = "a partitioned operation takes no wildcard or negative tag";
            return Err(Class::TAG.error(format!("tag is {tag}, but {rule}")));
        }
        let (own, sends) = (comm.rank() as i32, kind == Kind::Send);
        if other != PROC_NULL && comm.targets().get(other as u32).is_none() {
            return Err(comm.bad_rank(Class::RANK, if sends { "dest" } else { "source" }, other));
        }
        Ok(Rc::new(Self {
            buffer: first.repeated(partitions)?,
            context: comm.next_channel(if sends { [own, other] } else { [other, own] }, tag, sends),
            comm: comm.clone(),
            other: other.try_into().ok(),
            tag,
            cut: Cut { partitions, len: first.len() },
            shared_cut: Cell::default(),
            ty: first.ty().clone(),
        }))
    }

    /// Runs one round as the active request `id`.
    pub fn start_round<F: Future<Output = Result<Status>> + 'static>(
        self: &Rc<Self>,
        id: RequestId,
        round: impl FnOnce(Line) -> F,
    ) {
        self.comm.start_task_as(id, self.context, |task| {
            task.keep(Box::new(self.clone()));
            round(Line { channel: self.clone(), task })
        });
    }

    /// The bytes of all partitions.
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// It has no partitions until it is known.
    pub fn senders_cut(&self) -> Cut {
        self.shared_cut.get()
    }

    fn has_shared_cut(&self) -> bool {
        self.shared_cut.get().partitions > 0
    }

    fn cut_buffer(&self) -> Buffer {
        Buffer::contiguous(self.shared_cut.as_ptr().cast(), size_of::<Cut>())
    }

    pub fn check(&self, partition: usize) -> Result<()> {
        let last = self.cut.partitions - 1;
        if partition <= last {
            return Ok(());
        }
        Err(Class::ARG
            .error(format!("partition is {partition}, but the request has partitions 0 to {last}")))
    }
}

/// A channel during one round.
#[derive(Clone)]
pub(super) struct Line {
    channel: Rc<Channel>,
    task: Task,
}

impl Line {
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Only the first round sends anything.
    pub fn send_cut(&self) -> Result<()> {
        let channel = &self.channel;
        if channel.has_shared_cut() {
            return Ok(());
        }
        channel.shared_cut.set(channel.cut);
        self.send_tagged(CUT_TAG, &channel.cut_buffer())
    }

    pub fn send(&self, partition: usize) -> Result<()> {
        let len = self.channel.cut.len;
        self.send_tagged(partition as u32, &self.channel.buffer.slice(partition * len, len))
    }

    fn send_tagged(&self, tag: u32, data: &Buffer) -> Result<()> {
        if let Some(dest) = self.channel.other {
            // SAFETY: it is the channel's memory, and the task keeps the channel.
            self.task.detach(unsafe { self.task.send(dest, tag, data) }?);
        }
        Ok(())
    }

    /// Only the first round has to wait for it.
    pub async fn receive_cut(&self, source: u32) -> Result<Cut> {
        if !self.channel.has_shared_cut() {
            let step = self.receive_tagged(source, CUT_TAG, &self.channel.cut_buffer())?;
            self.task.ended(step).await?;
        }
        Ok(self.channel.senders_cut())
    }

    /// Starts to receive one of the sender's partitions, of each of which `len` bytes are kept.
    pub fn receive(&self, source: u32, partition: usize, len: usize) -> Result<RequestId> {
        let place = self.channel.buffer.slice(partition * len, len);
        self.receive_tagged(source, partition as u32, &place)
    }

    fn receive_tagged(&self, source: u32, tag: u32, into: &Buffer) -> Result<RequestId> {
        // SAFETY: it is the channel's memory, and the task keeps the channel.
        unsafe { self.task.receive(source, tag, into) }
    }
}
