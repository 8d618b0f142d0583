//! Partitioned communication.
//!
//! The n-th send and the n-th receive made for one communicator, pair of ranks and tag share a
//! context, so matching takes no message. Each partition of the sender travels as soon as it is
//! ready, tagged with its number, straight into its place in the receiver's buffer. Messages with
//! one tag keep their order, which keeps the rounds apart. The sender's first round opens with its
//! [`Cut`], from which the receiver learns what to expect.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use mortise_abi::task::Task as _;
use mortise_abi::{Buffer, Class, Context, RequestId};
use mortise_plugin::{Error, Result};

use crate::request::{Kind, Requests, Restart};
use crate::task::Task;
use crate::{Comm, Data, PROC_NULL, Request, Runtime, State, Status, Type};

/// Above the number of every partition.
const CUT_TAG: u32 = i32::MAX as u32;

/// How a buffer is divided.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Cut {
    partitions: usize,
    /// Bytes in each.
    len: usize,
}

/// What both ends hold.
struct Channel {
    comm: Comm,
    context: Context,
    /// `None` for `PROC_NULL`.
    other: Option<u32>,
    tag: i32,
    buffer: Buffer,
    cut: Cut,
    /// The sender's cut, once it has been sent or received.
    shared_cut: Cell<Cut>,
    _ty: Type,
}

impl Channel {
    fn has_shared_cut(&self) -> bool {
        self.shared_cut.get().partitions > 0
    }

    fn cut_buffer(&self) -> Buffer {
        Buffer::contiguous(self.shared_cut.as_ptr().cast(), size_of::<Cut>())
    }

    fn check(&self, partition: usize) -> Result<()> {
        let last = self.cut.partitions - 1;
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
        let channel = self.channel(Kind::Send, first, partitions, dest, tag)?;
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
        let channel = self.channel(Kind::Receive, first, partitions, source, tag)?;
        self.add_partitioned(Rc::new(Receiver { channel, steps: RefCell::default() }))
    }

    fn add_partitioned(&self, end: impl Restart) -> Result<Request> {
        self.engine().requests.add_persistent(Kind::Local, end, |record| {
            (record.comm, record.room) = (Some(self.clone()), usize::MAX);
        })
    }

    fn channel(
        &self,
        kind: Kind,
        first: Data<'_>,
        partitions: usize,
        other: i32,
        tag: i32,
    ) -> Result<Channel> {
        if !(1..=CUT_TAG as usize).contains(&partitions) {
            let rule = format!("partitions is {partitions}, but it must be from 1 to {CUT_TAG}");
            return Err(Class::ARG.error(rule));
        }
        if tag < 0 {
            let rule = "a partitioned operation takes no wildcard or negative tag";
            return Err(Class::TAG.error(format!("tag is {tag}, but {rule}")));
        }
        let (own, sends) = (self.rank() as i32, kind == Kind::Send);
        if other != PROC_NULL && self.targets().get(other as u32).is_none() {
            return Err(self.bad_rank(Class::RANK, if sends { "dest" } else { "source" }, other));
        }
        Ok(Channel {
            buffer: first.repeated(partitions)?,
            context: self.next_channel(if sends { [own, other] } else { [other, own] }, tag, sends),
            comm: self.clone(),
            other: other.try_into().ok(),
            tag,
            cut: Cut { partitions, len: first.len() },
            shared_cut: Cell::default(),
            _ty: first.ty().clone(),
        })
    }
}

struct Sender {
    channel: Channel,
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
    fn start(&self, id: RequestId) -> Result<()> {
        let (sender, Channel { comm, context, cut, .. }) = (self.clone(), &self.channel);
        comm.start_task_as(id, *context, |task| {
            task.keep(Box::new(sender.clone()));
            let (is_ready, unready) = (vec![false; cut.partitions], cut.partitions);
            sender.round.replace(Some(Round { task: task.clone(), is_ready, unready }));
            async move {
                let channel = &sender.channel;
                if !channel.has_shared_cut() {
                    channel.shared_cut.set(channel.cut);
                    sender.send(&task, CUT_TAG, &channel.cut_buffer())?;
                }
                let is_over = || sender.round.borrow().is_none();
                poll_fn(|_| if is_over() { Poll::Ready(()) } else { Poll::Pending }).await;
                Ok(Request::EMPTY_STATUS)
            }
        });
        Ok(())
    }
}

impl Sender {
    fn send(&self, task: &Task, tag: u32, data: &Buffer) -> Result<()> {
        if let Some(dest) = self.channel.other {
            // SAFETY: the task keeps the channel, and `Data` vouched for the program's memory.
            task.detach(unsafe { task.send(dest, tag, data) }?);
        }
        Ok(())
    }

    fn mark_ready(&self, partition: usize) -> Result<()> {
        self.channel.check(partition)?;
        let mut current = self.round.borrow_mut();
        let round = current.as_mut().filter(|round| !round.is_ready[partition]);
        let round = round.ok_or_else(|| {
            Class::ARG.error(format!("partition is {partition}, but that is already ready"))
        })?;
        let len = self.channel.cut.len;
        self.send(&round.task, partition as u32, &self.channel.buffer.slice(partition * len, len))?;
        (round.is_ready[partition], round.unready) = (true, round.unready - 1);
        if let Some(over) = current.take_if(|round| round.unready == 0) {
            over.task.poll_again(true);
        }
        Ok(())
    }
}

struct Receiver {
    channel: Channel,
    /// The receive of each of the sender's partitions; none while its cut is unknown.
    steps: RefCell<Vec<RequestId>>,
}

impl Restart for Rc<Receiver> {
    fn start(&self, id: RequestId) -> Result<()> {
        self.steps.borrow_mut().clear();
        self.channel.comm.start_task_as(id, self.channel.context, |task| {
            task.keep(Box::new(self.clone()));
            self.clone().receive_round(task)
        });
        Ok(())
    }
}

impl Receiver {
    async fn receive_round(self: Rc<Self>, task: Task) -> Result<Status> {
        let Channel { other, tag, buffer, .. } = self.channel;
        let Some(source) = other else { return Ok(Requests::NULL_STATUS) };
        // SAFETY: the task keeps the channel, and `Data` vouched for the program's memory.
        let receive = |tag, into: Buffer| unsafe { task.receive(source, tag, &into) };
        if !self.channel.has_shared_cut() {
            task.ended(receive(CUT_TAG, self.channel.cut_buffer())?).await?;
        }
        let Cut { partitions, len } = self.channel.shared_cut.get();
        let sent = partitions.saturating_mul(len);
        let fits = sent <= buffer.len();
        if !fits {
            // The partitions are still taken, and dropped, so that the sender ends.
            task.note_failure(self.channel.comm.engine(), mismatch(source, sent, buffer.len()));
        }
        let place = |index| if fits { buffer.slice(index * len, len) } else { Buffer::EMPTY };
        let steps = (0..partitions).map(|index| receive(index as u32, place(index)));
        self.steps.replace(steps.collect::<Result<_>>()?);
        for index in 0..partitions {
            let step = self.steps.borrow()[index];
            task.ended(step).await?;
            // Its number may now be given to another request.
            self.steps.borrow_mut()[index] = RequestId::DONE;
        }
        Ok(Status { source: source as i32, tag, len: sent.min(buffer.len()), cancelled: false })
    }

    /// Whether all of the sender's partitions that overlap this one have come.
    fn has_arrived(&self, partition: usize) -> bool {
        let (steps, own) = (self.steps.borrow(), self.channel.cut.len);
        let theirs = match self.channel.shared_cut.get().len {
            // Without bytes, the partitions stand for equal shares.
            0 => {
                let parts = self.channel.cut.partitions;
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
        partitions.try_for_each(|partition| sender.mark_ready(partition))
    }

    /// Whether a partition of a partitioned receive may be read. It makes progress once.
    pub fn has_arrived(&self, request: Request, partition: usize) -> Result<bool> {
        let receiver = self.end_of::<Receiver>(request, "receive")?;
        receiver.channel.check(partition)?;
        let look = || Ok(self.state(request)? != State::Active || receiver.has_arrived(partition));
        if !look()? {
            self.poll();
        }
        look()
    }

    fn end_of<T: 'static>(&self, request: Request, noun: &str) -> Result<Rc<T>> {
        let requests = &self.engine.requests;
        let end = requests.with(requests.id(request)?, |record| record.plan::<Rc<T>>().cloned());
        end.ok_or_else(|| Class::REQUEST.error(format!("the request is no partitioned {noun}")))
    }
}
