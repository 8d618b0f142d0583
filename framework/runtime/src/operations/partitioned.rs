//! Partitioned communication.
//!
//! Making a send sends a [`Header`], and making a receive posts for one. Those keep their order, so
//! the n-th send meets the n-th receive of a communicator, pair of ranks and tag. Each partition of
//! the sender then travels as soon as it is ready, in the header's context and tagged with its
//! number, straight into its place. Messages with one tag keep their order, which keeps the rounds apart.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::Poll;

use mortise_abi::pml::Envelope;
use mortise_abi::task::Task as _;
use mortise_abi::{Buffer, Class, Context, RequestId};
use mortise_plugin::{Error, Result};

use super::p2p::Outgoing;
use super::revocation::is_refused;
use crate::objects::comm::Use;
use crate::objects::{Comm, Data, Type};
use crate::progress::request::{Kind, Record, Request, Restart, State};
use crate::progress::section::StagedSection;
use crate::progress::task::Task;
use crate::progress::team::revoked;
use crate::{PROC_NULL, Status, TAG_UB};

/// What the receiver must know of a send.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Header {
    context: Context,
    partitions: usize,
    /// Bytes in each.
    len: usize,
}

fn as_buffer(header: &Cell<Header>) -> Buffer {
    Buffer::contiguous(header.as_ptr().cast(), size_of::<Header>())
}

/// How many partitioned sends this rank has made.
#[derive(Default)]
struct Sends(Cell<u64>);

/// What both ends hold.
struct Channel {
    comm: Comm,
    /// `None` for `PROC_NULL`.
    other: Option<u32>,
    tag: i32,
    buffer: Buffer,
    partitions: usize,
    /// Bytes in each.
    len: usize,
    ty: Type,
}

impl Channel {
    fn new(
        comm: &Comm,
        first: Data<'_>,
        partitions: usize,
        other: (&str, i32),
        tag: i32,
    ) -> Result<Self> {
        comm.require_not_revoked()?;
        if !(1..=TAG_UB as usize).contains(&partitions) {
            let rule = format!("partitions is {partitions}, but it must be from 1 to {TAG_UB}");
            return Err(Class::ARG.error(rule));
        }
        if tag < 0 {
            let rule = "a partitioned operation takes no wildcard or negative tag";
            return Err(Class::TAG.error(format!("tag is {tag}, but {rule}")));
        }
        let (argument, other) = other;
        if other != PROC_NULL && comm.targets().get(other as u32).is_none() {
            return Err(comm.bad_rank(Class::RANK, argument, other));
        }
        let (buffer, len, ty) = (first.repeated(partitions)?, first.len(), first.ty().clone());
        Ok(Self {
            comm: comm.clone(),
            other: other.try_into().ok(),
            tag,
            buffer,
            partitions,
            len,
            ty,
        })
    }

    fn header_envelope(&self, source: u32) -> Envelope {
        let context = self.comm.context().derive(Use::Partitions as u64);
        Envelope { context, source: source as i32, tag: self.tag }
    }

    /// Loads or stores one partition, if the buffer is the copy of an array section.
    fn copy(&self, record: &Record, partition: usize, copy: fn(&StagedSection, Range<usize>)) {
        let stream = partition * self.len..(partition + 1) * self.len;
        record.for_each_section(|section| section.for_each_block(&self.ty, stream.clone(), copy));
    }

    fn check(&self, partition: usize) -> Result<()> {
        let last = self.partitions - 1;
        if partition <= last {
            return Ok(());
        }
        Err(Class::ARG
            .error(format!("partition is {partition}, but the request has partitions 0 to {last}")))
    }
}

impl Comm {
    /// A partitioned send of `partitions` blocks like `first`, which follow each other.
    pub fn partitioned_send(
        &self,
        first: Data<'_>,
        partitions: usize,
        dest: i32,
        tag: i32,
    ) -> Result<Request> {
        let channel = Channel::new(self, first, partitions, ("dest", dest), tag)?;
        let (envelope, Sends(made)) = (channel.header_envelope(self.rank()), self.engine().state());
        let context = envelope.context.derive(made.replace(made.get() + 1));
        if let Some(to) = self.targets().get(dest as u32) {
            let header = Cell::new(Header { context, partitions, len: channel.len });
            let send = Outgoing { to, dest, envelope, buffer: as_buffer(&header) };
            self.engine().requests.release(self.post_copy(&send, ())?);
        }
        self.add_persistent(
            Kind::Local,
            Rc::new(Sender { channel, context, round: RefCell::default() }),
        )
    }

    /// A partitioned receive. The sender may divide the same bytes differently.
    pub fn partitioned_receive(
        &self,
        first: Data<'_>,
        partitions: usize,
        source: i32,
        tag: i32,
    ) -> Result<Request> {
        let channel = Channel::new(self, first, partitions, ("source", source), tag)?;
        let (header, awaited, steps) = Default::default();
        let (engine, receiver) = (self.engine(), Receiver { channel, header, awaited, steps });
        if let Some(source) = receiver.channel.other {
            let pattern = receiver.channel.header_envelope(source);
            let record = engine.requests.add_transfer(
                Kind::Receive,
                pattern,
                as_buffer(&receiver.header),
            )?;
            record.with_extras(|extras| extras.keep = Some(Box::new(receiver.header.clone())));
            // SAFETY: the record is new, and keeps the header.
            unsafe { engine.post(record) };
            receiver.awaited.set(Some(record.id));
        }
        self.add_persistent(Kind::Local, Rc::new(receiver))
    }
}

struct Sender {
    channel: Channel,
    context: Context,
    /// From a start until the last partition is ready.
    round: RefCell<Option<Round>>,
}

struct Round {
    /// Its steps are the sends.
    task: Task,
    is_ready: Vec<bool>,
    unready: usize,
}

impl Restart for Rc<Sender> {
    fn start(&self, record: &Record) -> Result<()> {
        let (sender, Channel { comm, partitions, .. }) = (self.clone(), &self.channel);
        let task = Task::begin(&comm.team(), self.context);
        let round =
            Round { task: task.clone(), is_ready: vec![false; *partitions], unready: *partitions };
        self.round.replace(Some(round));
        let is_over = move || sender.round.borrow().is_none();
        record.set_task(Some(task.clone()));
        task.spawn(comm.engine(), record, |_| {
            poll_fn(
                move |_| {
                    if is_over() { Poll::Ready(Ok(Request::EMPTY_STATUS)) } else { Poll::Pending }
                },
            )
        });
        Ok(())
    }
}

impl Sender {
    fn mark_ready(&self, record: &Record, partition: usize) -> Result<()> {
        let Channel { other, buffer, len, .. } = self.channel;
        self.channel.check(partition)?;
        let mut current = self.round.borrow_mut();
        let round = current.as_mut().filter(|round| !round.is_ready[partition]);
        let round = round.ok_or_else(|| {
            Class::ARG.error(format!("partition is {partition}, but that is already ready"))
        })?;
        self.channel.copy(record, partition, StagedSection::load_range);
        if let Some(dest) = other {
            let data = buffer.slice(partition * len, len);
            // SAFETY: `Data` vouched for the buffer, and the record keeps this sender and its type.
            round.task.detach(unsafe { round.task.send(dest, partition as u32, &data) }?);
        }
        (round.is_ready[partition], round.unready) = (true, round.unready - 1);
        if let Some(over) = current.take_if(|round| round.unready == 0) {
            over.task.poll_again(true);
        }
        Ok(())
    }
}

struct Receiver {
    channel: Channel,
    header: Rc<Cell<Header>>,
    /// The receive of the header, until the first round has finished it.
    awaited: Cell<Option<RequestId>>,
    /// The receive of each of the sender's partitions; none while the header has not come.
    steps: RefCell<Vec<RequestId>>,
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let requests = &self.channel.comm.engine().requests;
        // A round that was stopped has left its steps behind.
        let steps = self.steps.take().into_iter().filter(|step| *step != RequestId::DONE);
        for request in steps.chain(self.awaited.take()) {
            requests.release(requests.get(request));
        }
    }
}

impl Restart for Rc<Receiver> {
    fn start(&self, record: &Record) -> Result<()> {
        let comm = &self.channel.comm;
        self.steps.borrow_mut().clear();
        let task = Task::begin(&comm.team(), comm.context());
        record.set_task(Some(task.clone()));
        task.spawn(comm.engine(), record, |task| self.clone().receive_round(task));
        Ok(())
    }
}

impl Receiver {
    async fn receive_round(self: Rc<Self>, task: Task) -> Result<Status> {
        let Channel { other, tag, buffer, .. } = self.channel;
        let Some(source) = other else { return Ok(Request::NULL_STATUS) };
        if let Some(header) = self.awaited.get() {
            let outcome = task.finish(header).await;
            self.awaited.set(None);
            outcome?;
        }
        let Header { context, partitions, len } = self.header.get();
        let (sent, capacity) = (partitions.saturating_mul(len), buffer.len());
        if sent > capacity {
            // The partitions are still taken, and dropped, so that the sender ends.
            task.note_failure(self.channel.comm.engine(), too_long(source, sent, capacity));
        }
        let kept = if sent > capacity { 0 } else { len };
        task.set_context(context);
        let steps = (0..partitions).map(|partition| {
            // SAFETY: `Data` vouched for the buffer, and the record keeps this receiver and its type.
            unsafe { task.receive(source, partition as u32, &buffer.slice(partition * kept, kept)) }
        });
        self.steps.replace(steps.collect::<Result<_>>()?);
        for index in 0..partitions {
            let step = self.steps.borrow()[index];
            let outcome = task.ended(step).await;
            // Its number may now be given to another request.
            self.steps.borrow_mut()[index] = RequestId::DONE;
            outcome?;
        }
        Ok(Status { source: source as i32, tag, len: sent.min(capacity), cancelled: false })
    }

    /// Whether all of the sender's partitions that overlap this one have come.
    fn has_arrived(&self, partition: usize) -> bool {
        let (steps, Channel { partitions, len: own, .. }) = (self.steps.borrow(), &self.channel);
        let theirs = match self.header.get().len {
            // Without bytes, the partitions stand for equal shares.
            0 => {
                partition * steps.len() / partitions
                    ..((partition + 1) * steps.len()).div_ceil(*partitions)
            }
            len => {
                let end = ((partition + 1) * own).div_ceil(len).min(steps.len());
                (partition * own / len).min(end)..end
            }
        };
        let requests = &self.channel.comm.engine().requests;
        !steps.is_empty() && !steps[theirs].iter().any(|step| requests.get(*step).is_active.get())
    }
}

fn too_long(source: u32, sent: usize, capacity: usize) -> Error {
    Class::TRUNCATE
        .error(format!("rank {source} sends {sent} bytes, but the partitions hold {capacity}"))
        .help("give the receive at least the size of the send")
}

pub(crate) fn mark_ready(
    record: &Record,
    mut partitions: impl Iterator<Item = usize>,
) -> Result<()> {
    let sender = end_of::<Sender>(record, "send")?;
    if record.state() == State::Inactive {
        let error = Class::REQUEST.error("the request is not active");
        return Err(error.help("call MPI_Start on it first"));
    }
    partitions.try_for_each(|partition| sender.mark_ready(record, partition))
}

pub(crate) fn has_arrived(record: &Record, partition: usize) -> Result<bool> {
    let receiver = end_of::<Receiver>(record, "receive")?;
    receiver.channel.check(partition)?;
    let look = || !record.is_active.get() || receiver.has_arrived(partition);
    let arrived = look() || (receiver.channel.comm.engine().poll() && look());
    if arrived {
        receiver.channel.copy(record, partition, StagedSection::store_range);
    }
    Ok(arrived)
}

fn end_of<T: 'static>(record: &Record, noun: &str) -> Result<Rc<T>> {
    let end = record.restart().and_then(|it| (&*it as &dyn Any).downcast_ref().cloned());
    end.ok_or_else(|| match is_refused(record) {
        true => revoked(),
        false => Class::REQUEST.error(format!("the request is no partitioned {noun}")),
    })
}
