//! Partitioned communication.
//!
//! The n-th send and the n-th receive made for one communicator, pair of ranks and tag share a
//! context, so matching takes no message. Each partition of the sender travels as soon as it is
//! ready, tagged with its number, straight into its place in the receiver's buffer. Messages with
//! one tag keep their order, which keeps the rounds apart. The sender's first round opens with its
//! [`Partitioning`], from which the receiver learns what to expect.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::Poll;

use mortise_abi::task::Task as _;
use mortise_abi::{Buffer, Class, Context, RequestId};
use mortise_plugin::{Error, Result};

use crate::lifecycle::runtime::Runtime;
use crate::objects::{Comm, Data, StagedSection, Type};
use crate::progress::request::{Kind, Request, Requests, Restart, State};
use crate::progress::task::Task;
use crate::{PROC_NULL, Status};

impl Comm {
    /// A partitioned send of `partitions` blocks like `first`, which follow each other.
    pub fn partitioned_send(
        &self,
        first: Data<'_>,
        partitions: usize,
        dest: i32,
        tag: i32,
    ) -> Result<Request> {
        let channel = Channel::new(self, Kind::Send, first, partitions, dest, tag)?;
        self.add_partitioned(Rc::new(Sender { channel, round: RefCell::default() }))
    }

    /// A partitioned receive. The sender may divide the same bytes differently.
    pub fn partitioned_receive(
        &self,
        first: Data<'_>,
        partitions: usize,
        source: i32,
        tag: i32,
    ) -> Result<Request> {
        let channel = Channel::new(self, Kind::Receive, first, partitions, source, tag)?;
        self.add_partitioned(Rc::new(Receiver { channel, steps: RefCell::default() }))
    }

    fn add_partitioned(&self, end: impl Restart) -> Result<Request> {
        self.engine().requests.add_persistent(Kind::Local, end, |record| {
            (record.comm, record.capacity) = (Some(self.clone()), usize::MAX);
        })
    }
}

struct Sender {
    channel: Rc<Channel>,
    /// From a start until the last partition is ready.
    round: RefCell<Option<Round>>,
}

struct Round {
    /// The steps of its task are the sends.
    active: ActiveChannel,
    is_ready: Vec<bool>,
    unready: usize,
}

impl Restart for Rc<Sender> {
    fn start(&self, id: RequestId) -> Result<()> {
        let (sender, partitions) = (self.clone(), self.channel.partitioning.partitions);
        self.channel.start_round(id, |active| {
            let (is_ready, unready) = (vec![false; partitions], partitions);
            sender.round.replace(Some(Round { active: active.clone(), is_ready, unready }));
            async move {
                active.send_partitioning()?;
                let is_over = || sender.round.borrow().is_none();
                poll_fn(|_| if is_over() { Poll::Ready(()) } else { Poll::Pending }).await;
                Ok(Request::EMPTY_STATUS)
            }
        });
        Ok(())
    }
}

impl Sender {
    fn mark_ready(&self, partition: usize, load: impl FnOnce()) -> Result<()> {
        self.channel.check(partition)?;
        let mut current = self.round.borrow_mut();
        let round = current.as_mut().filter(|round| !round.is_ready[partition]);
        let round = round.ok_or_else(|| {
            Class::ARG.error(format!("partition is {partition}, but that is already ready"))
        })?;
        load();
        round.active.send(partition)?;
        (round.is_ready[partition], round.unready) = (true, round.unready - 1);
        if let Some(over) = current.take_if(|round| round.unready == 0) {
            over.active.task().poll_again(true);
        }
        Ok(())
    }
}

struct Receiver {
    channel: Rc<Channel>,
    /// The receive of each of the sender's partitions; none while its partitioning is unknown.
    steps: RefCell<Vec<RequestId>>,
}

impl Restart for Rc<Receiver> {
    fn start(&self, id: RequestId) -> Result<()> {
        self.steps.borrow_mut().clear();
        self.channel.start_round(id, |active| self.clone().receive_round(active));
        Ok(())
    }
}

impl Receiver {
    async fn receive_round(self: Rc<Self>, active: ActiveChannel) -> Result<Status> {
        let (Channel { other, tag, .. }, room) = (&*self.channel, self.channel.len());
        let Some(source) = *other else { return Ok(Requests::NULL_STATUS) };
        let (task, Partitioning { partitions, len }) =
            (active.task(), active.receive_partitioning(source).await?);
        let sent = partitions.saturating_mul(len);
        let fits = sent <= room;
        if !fits {
            // The partitions are still taken, and dropped, so that the sender ends.
            task.note_failure(self.channel.comm.engine(), mismatch(source, sent, room));
        }
        let kept = if fits { len } else { 0 };
        let steps = (0..partitions).map(|partition| active.receive(source, partition, kept));
        self.steps.replace(steps.collect::<Result<_>>()?);
        for index in 0..partitions {
            let step = self.steps.borrow()[index];
            task.ended(step).await?;
            // Its number may now be given to another request.
            self.steps.borrow_mut()[index] = RequestId::DONE;
        }
        Ok(Status { source: source as i32, tag: *tag, len: sent.min(room), cancelled: false })
    }

    /// Whether all of the sender's partitions that overlap this one have come.
    fn has_arrived(&self, partition: usize) -> bool {
        let (steps, own) = (self.steps.borrow(), self.channel.partitioning.len);
        let theirs = match self.channel.senders_partitioning().len {
            // Without bytes, the partitions stand for equal shares.
            0 => {
                let parts = self.channel.partitioning.partitions;
                partition * steps.len() / parts..((partition + 1) * steps.len()).div_ceil(parts)
            }
            len => {
                let end = ((partition + 1) * own).div_ceil(len).min(steps.len());
                (partition * own / len).min(end)..end
            }
        };
        let requests = &self.channel.comm.engine().requests;
        !steps.is_empty() && !steps[theirs].iter().any(|step| requests.is_active(*step))
    }
}

fn mismatch(source: u32, sent: usize, room: usize) -> Error {
    Class::TRUNCATE
        .error(format!("rank {source} sends {sent} bytes, but the partitions hold {room}"))
        .help("give the receive at least the size of the send")
}

impl Runtime {
    /// Sends those partitions of an active partitioned send.
    pub fn mark_ready(
        &self,
        request: Request,
        mut partitions: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let sender = self.end_of::<Sender>(request, "send")?;
        if self.state(request)? == State::Inactive {
            let error = Class::REQUEST.error("the request is not active");
            return Err(error.help("call MPI_Start on it first"));
        }
        partitions.try_for_each(|partition| {
            let load = || self.copy(request, &sender.channel, partition, StagedSection::load_range);
            sender.mark_ready(partition, load)
        })
    }

    /// Whether a partition of a partitioned receive may be read. It makes progress once.
    pub fn has_arrived(&self, request: Request, partition: usize) -> Result<bool> {
        let receiver = self.end_of::<Receiver>(request, "receive")?;
        receiver.channel.check(partition)?;
        let look = || {
            Ok::<_, Error>(self.state(request)? != State::Active || receiver.has_arrived(partition))
        };
        if !look()? {
            self.poll();
        }
        let arrived = look()?;
        if arrived {
            self.copy(request, &receiver.channel, partition, StagedSection::store_range);
        }
        Ok(arrived)
    }

    /// Loads or stores one partition, if the buffer is the copy of an array section.
    fn copy(
        &self,
        request: Request,
        channel: &Channel,
        partition: usize,
        copy: fn(&StagedSection, Range<usize>),
    ) {
        let (requests, len) = (&self.engine.requests, channel.partitioning.len);
        let Ok(id) = requests.id(request) else { return };
        requests.with(id, |record| {
            for section in record.sections() {
                section.for_each_block(&channel.ty, partition * len..(partition + 1) * len, copy);
            }
        });
    }

    fn end_of<T: 'static>(&self, request: Request, noun: &str) -> Result<Rc<T>> {
        let requests = &self.engine.requests;
        let end = requests.with(requests.id(request)?, |record| record.plan::<Rc<T>>().cloned());
        end.ok_or_else(|| Class::REQUEST.error(format!("the request is no partitioned {noun}")))
    }
}

/// Above the number of every partition.
const PARTITIONING_TAG: u32 = i32::MAX as u32;

/// How a buffer is divided.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Partitioning {
    pub partitions: usize,
    /// Bytes in each.
    pub len: usize,
}

/// What both ends hold.
pub(crate) struct Channel {
    pub comm: Comm,
    context: Context,
    /// `None` for `PROC_NULL`.
    pub other: Option<u32>,
    pub tag: i32,
    buffer: Buffer,
    pub partitioning: Partitioning,
    /// The sender's partitioning, once it has been sent or received.
    shared_partitioning: Cell<Partitioning>,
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
        if !(1..=PARTITIONING_TAG as usize).contains(&partitions) {
            let rule =
                format!("partitions is {partitions}, but it must be from 1 to {PARTITIONING_TAG}");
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
            partitioning: Partitioning { partitions, len: first.len() },
            shared_partitioning: Cell::default(),
            ty: first.ty().clone(),
        }))
    }

    /// Runs one round as the active request `id`.
    pub fn start_round<F: Future<Output = Result<Status>> + 'static>(
        self: &Rc<Self>,
        id: RequestId,
        round: impl FnOnce(ActiveChannel) -> F,
    ) {
        self.comm.start_task_as(id, self.context, |task| {
            task.keep(Box::new(self.clone()));
            round(ActiveChannel { channel: self.clone(), task })
        });
    }

    /// The bytes of all partitions.
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// It has no partitions until it is known.
    pub fn senders_partitioning(&self) -> Partitioning {
        self.shared_partitioning.get()
    }

    fn has_shared_partitioning(&self) -> bool {
        self.shared_partitioning.get().partitions > 0
    }

    fn partitioning_buffer(&self) -> Buffer {
        Buffer::contiguous(self.shared_partitioning.as_ptr().cast(), size_of::<Partitioning>())
    }

    pub fn check(&self, partition: usize) -> Result<()> {
        let last = self.partitioning.partitions - 1;
        if partition <= last {
            return Ok(());
        }
        Err(Class::ARG
            .error(format!("partition is {partition}, but the request has partitions 0 to {last}")))
    }
}

/// A channel during one round.
#[derive(Clone)]
pub(crate) struct ActiveChannel {
    channel: Rc<Channel>,
    task: Task,
}

impl ActiveChannel {
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Only the first round sends anything.
    pub fn send_partitioning(&self) -> Result<()> {
        let channel = &self.channel;
        if channel.has_shared_partitioning() {
            return Ok(());
        }
        channel.shared_partitioning.set(channel.partitioning);
        self.send_tagged(PARTITIONING_TAG, &channel.partitioning_buffer())
    }

    pub fn send(&self, partition: usize) -> Result<()> {
        let len = self.channel.partitioning.len;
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
    pub async fn receive_partitioning(&self, source: u32) -> Result<Partitioning> {
        if !self.channel.has_shared_partitioning() {
            let step =
                self.receive_tagged(source, PARTITIONING_TAG, &self.channel.partitioning_buffer())?;
            self.task.ended(step).await?;
        }
        Ok(self.channel.senders_partitioning())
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
