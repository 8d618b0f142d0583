//! Partitioned communication.
//!
//! The n-th send and the n-th receive made for one communicator, pair of ranks and tag share a
//! context, so matching takes no message. Each partition of the sender travels as soon as it is
//! ready, tagged with its number, straight into its place in the receiver's buffer. Messages with
//! one tag keep their order, which keeps the rounds apart. The sender's first round opens with its
//! [`Cut`], from which the receiver learns what to expect.

mod channel;

use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::Poll;

use channel::{Channel, Cut, Line};
use mortise_abi::task::Task as _;
use mortise_abi::{Class, RequestId};
use mortise_plugin::{Error, Result};

use crate::request::{Kind, Requests, Restart};
use crate::{Comm, Data, Request, Runtime, StagedSection, State, Status};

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
            (record.comm, record.room) = (Some(self.clone()), usize::MAX);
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
    line: Line,
    is_ready: Vec<bool>,
    unready: usize,
}

impl Restart for Rc<Sender> {
    fn start(&self, id: RequestId) -> Result<()> {
        let (sender, partitions) = (self.clone(), self.channel.cut.partitions);
        self.channel.start_round(id, |line| {
            let (is_ready, unready) = (vec![false; partitions], partitions);
            sender.round.replace(Some(Round { line: line.clone(), is_ready, unready }));
            async move {
                line.send_cut()?;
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
        round.line.send(partition)?;
        (round.is_ready[partition], round.unready) = (true, round.unready - 1);
        if let Some(over) = current.take_if(|round| round.unready == 0) {
            over.line.task().poll_again(true);
        }
        Ok(())
    }
}

struct Receiver {
    channel: Rc<Channel>,
    /// The receive of each of the sender's partitions; none while its cut is unknown.
    steps: RefCell<Vec<RequestId>>,
}

impl Restart for Rc<Receiver> {
    fn start(&self, id: RequestId) -> Result<()> {
        self.steps.borrow_mut().clear();
        self.channel.start_round(id, |line| self.clone().receive_round(line));
        Ok(())
    }
}

impl Receiver {
    async fn receive_round(self: Rc<Self>, line: Line) -> Result<Status> {
        let (Channel { other, tag, .. }, room) = (&*self.channel, self.channel.len());
        let Some(source) = *other else { return Ok(Requests::NULL_STATUS) };
        let (task, Cut { partitions, len }) = (line.task(), line.receive_cut(source).await?);
        let sent = partitions.saturating_mul(len);
        let fits = sent <= room;
        if !fits {
            // The partitions are still taken, and dropped, so that the sender ends.
            task.note_failure(self.channel.comm.engine(), mismatch(source, sent, room));
        }
        let kept = if fits { len } else { 0 };
        let steps = (0..partitions).map(|partition| line.receive(source, partition, kept));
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
        let (steps, own) = (self.steps.borrow(), self.channel.cut.len);
        let theirs = match self.channel.senders_cut().len {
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
        let (requests, len) = (&self.engine.requests, channel.cut.len);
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
