//! Blocking point-to-point communication.

use std::slice;

use mortise_runtime as rt;
use mortise_runtime::Mode;

use crate::block::Memory;
use crate::datatype::zeroed;
use crate::library::{Guarded, rank_number};
use crate::{Block, BlockMut, Class, Comm, Datatype, Result};

/// As the tag of a receive or a probe, it matches every tag.
pub const ANY_TAG: i32 = rt::ANY_TAG;

/// Whom to receive from. A rank converts to it, and so does an optional one, such as a neighbour
/// in a [`Grid`](crate::Grid).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Only this rank.
    Rank(usize),
    /// Any rank.
    Any,
    /// `MPI_PROC_NULL`: the receive ends at once, with no data.
    Nobody,
}

impl From<usize> for Source {
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl From<Option<usize>> for Source {
    fn from(rank: Option<usize>) -> Self {
        rank.map_or(Self::Nobody, Self::Rank)
    }
}

#[inline(always)]
pub(crate) fn source_number(source: impl Into<Source>) -> i32 {
    match source.into() {
        Source::Rank(rank) => rank_number(rank),
        Source::Any => rt::ANY_SOURCE,
        Source::Nobody => rt::PROC_NULL,
    }
}

#[inline(always)]
pub(crate) fn dest_number(dest: impl Into<Option<usize>>) -> i32 {
    dest.into().map_or(rt::PROC_NULL, rank_number)
}

/// What came, and from whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender. There is none for [`Source::Nobody`], and for what is no received message.
    pub source: Option<usize>,
    /// The message's tag.
    pub tag: i32,
    /// The bytes of data, without padding.
    pub bytes: usize,
    /// The operation was withdrawn before it began.
    pub cancelled: bool,
}

impl Status {
    #[inline(always)]
    pub(crate) fn new(rt::Status { source, tag, len, cancelled }: rt::Status) -> Self {
        let source = usize::try_from(source).ok().filter(|_| !cancelled);
        Self { source, tag, bytes: len, cancelled }
    }

    /// How many whole items of `T` the data are.
    pub fn count<T: Datatype>(&self) -> usize {
        self.bytes.checked_div(T::layout().size()).unwrap_or(0)
    }
}

/// Looking at messages before they are received.
impl<'m> Comm<'m> {
    /// Waits for a matching message, and describes it without receiving it.
    pub fn probe(&self, source: impl Into<Source>, tag: i32) -> Result<Status> {
        Ok(self.probe_with(source_number(source), tag, true)?.expect("it has waited"))
    }

    /// Describes a matching message, if one has come.
    pub fn try_probe(&self, source: impl Into<Source>, tag: i32) -> Result<Option<Status>> {
        self.probe_with(source_number(source), tag, false)
    }

    fn probe_with(&self, source: i32, tag: i32, wait: bool) -> Result<Option<Status>> {
        let function = if wait { function!(Probe) } else { function!(Iprobe) };
        Ok(self.raw.call(function, |comm| comm.probe(source, tag, wait))?.map(Status::new))
    }

    /// Waits for a matching message, and takes it, so that no other receive can match it.
    pub fn claim(&self, source: impl Into<Source>, tag: i32) -> Result<Message<'m>> {
        Ok(self.take(source_number(source), tag, true)?.expect("it has waited"))
    }

    /// Takes a matching message, if one has come.
    pub fn try_claim(&self, source: impl Into<Source>, tag: i32) -> Result<Option<Message<'m>>> {
        self.take(source_number(source), tag, false)
    }

    fn take(&self, source: i32, tag: i32, wait: bool) -> Result<Option<Message<'m>>> {
        let function = if wait { function!(Mprobe) } else { function!(Improbe) };
        let claimed = self.raw.call(function, |comm| comm.claim(source, tag, wait))?;
        Ok(claimed.map(|(message, status)| Message {
            raw: Guarded::new(self.library(), Some(message).into()),
            status: Status::new(status),
        }))
    }
}

/// A message that has been [claimed](Comm::claim). Dropping it throws its data away.
#[must_use]
pub struct Message<'m> {
    raw: Guarded<'m, std::cell::Cell<Option<rt::Message>>>,
    status: Status,
}

impl Message<'_> {
    /// Its sender, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }
}

impl Drop for Message<'_> {
    /// Its sender may be waiting for it to be received.
    fn drop(&mut self) {
        self.raw.library.with(|runtime| {
            let nothing = rt::Data::empty(self.raw.library.type_of::<u8>());
            if let Some(Ok(request)) = self.raw.inside().take().map(|left| left.ireceive(nothing)) {
                let _it_exists = runtime.free_request(request);
            }
        });
    }
}

/// Point-to-point calls. A destination is a rank, or `None` to send nothing. A tag is not negative,
/// but a receive may take [`ANY_TAG`](crate::ANY_TAG).
impl Comm<'_> {
    /// Sends `items`. It may wait until they are received.
    #[inline]
    pub fn send<T: Datatype>(
        &self,
        items: &[T],
        dest: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        self.send_block(items.into(), dest, tag)
    }

    /// Sends `items`, and waits until a receive has matched them.
    pub fn send_synchronous<T: Datatype>(
        &self,
        items: &[T],
        dest: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        self.send_in(Mode::Synchronous, items.into(), dest_number(dest), tag)
    }

    /// Sends a [`Selection`](crate::Selection) of items.
    #[inline]
    pub fn send_block(
        &self,
        block: Block<'_>,
        dest: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        self.send_in(Mode::Standard, block, dest_number(dest), tag)
    }

    #[inline(always)]
    fn send_in(&self, mode: Mode, block: Block<'_>, dest: i32, tag: i32) -> Result<()> {
        let function = if mode == Mode::Standard { function!(Send) } else { function!(Ssend) };
        self.raw.call(function, |comm| {
            let typed = block.0.typed(self.library());
            // SAFETY: the send ends within this call.
            comm.send(unsafe { typed.data() }?, dest, tag, mode)
        })
    }

    /// Receives into the start of `into`. A longer message is an error of [`Class::TRUNCATE`].
    #[inline]
    pub fn receive<T: Datatype>(
        &self,
        into: &mut [T],
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Status> {
        self.receive_block(into.into(), source, tag)
    }

    /// Receives into a [`Selection`](crate::Selection) of items.
    #[inline]
    pub fn receive_block(
        &self,
        into: BlockMut<'_>,
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Status> {
        let source = source_number(source);
        self.raw.call(function!(Recv), |comm| {
            let typed = into.0.typed(self.library());
            // SAFETY: the receive ends within this call.
            comm.receive(unsafe { typed.data() }?, source, tag)?.result().map(Status::new)
        })
    }

    /// Receives a message of exactly one item.
    pub fn receive_one<T: Datatype>(
        &self,
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<(T, Status)> {
        let mut item = zeroed();
        let status = self.receive(slice::from_mut(&mut item), source, tag)?;
        match self.raw.with(|_| self.library().type_of::<T>().size()) {
            size if size == status.bytes => Ok((item, status)),
            size => Err(size_mismatch(status, size)),
        }
    }

    /// Receives a message of any length.
    pub fn receive_vec<T: Datatype>(
        &self,
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<(Vec<T>, Status)> {
        let message = self.claim(source, tag)?;
        let status = message.status();
        Ok((message.receive()?, status))
    }

    /// Sends and receives at once, so that ranks in a cycle do not wait for each other.
    pub fn send_receive<S: Datatype, R: Datatype>(
        &self,
        (items, dest, send_tag): (&[S], impl Into<Option<usize>>, i32),
        (into, source, receive_tag): (&mut [R], impl Into<Source>, i32),
    ) -> Result<Status> {
        let send = (Memory::shared(items), dest_number(dest), send_tag);
        self.exchange(send, (Some(Memory::exclusive(into)), source_number(source), receive_tag))
    }

    /// Sends `items`, and replaces them by those that it receives.
    pub fn send_receive_in_place<T: Datatype>(
        &self,
        items: &mut [T],
        (dest, send_tag): (impl Into<Option<usize>>, i32),
        (source, receive_tag): (impl Into<Source>, i32),
    ) -> Result<Status> {
        let send = (Memory::exclusive(items), dest_number(dest), send_tag);
        self.exchange(send, (None, source_number(source), receive_tag))
    }

    fn exchange(
        &self,
        (items, dest, send_tag): (Memory, i32, i32),
        (into, source, receive_tag): (Option<Memory>, i32, i32),
    ) -> Result<Status> {
        self.raw.call(function!(Sendrecv), |comm| {
            let library = self.library();
            let (items, into) = (items.typed(library), into.map(|into| into.typed(library)));
            // SAFETY: both end within this call, and without `into` the items are exclusive.
            let (items, into) =
                unsafe { (items.data()?, into.as_ref().map(|into| into.data()).transpose()?) };
            let finished = comm.sendrecv((items, dest, send_tag), (into, source, receive_tag))?;
            finished.result().map(Status::new)
        })
    }
}

impl Message<'_> {
    /// Its data, which must be whole items of `T`.
    pub fn receive<T: Datatype>(self) -> Result<Vec<T>> {
        let size = self.raw.with(|_| self.raw.library.type_of::<T>().size());
        if !self.status.bytes.is_multiple_of(size) {
            return Err(size_mismatch(self.status, size));
        }
        let mut items = vec![zeroed(); self.status.bytes / size.max(1)];
        self.receive_into(&mut items).map(|()| items)
    }

    /// Its data, in the start of `into`.
    pub fn receive_into<T: Datatype>(self, into: &mut [T]) -> Result<()> {
        self.raw.library.call(function!(Mrecv), |runtime| {
            let message = self.raw.inside().take().expect("only this and `drop` take it");
            let typed = Memory::exclusive(into).typed(self.raw.library);
            // SAFETY: the receive ends within this call.
            runtime.wait(message.ireceive(unsafe { typed.data() }?)?)?.result().map(drop)
        })
    }
}

fn size_mismatch(status: Status, size: usize) -> crate::Error {
    Class::TYPE.error(format!("the message has {} bytes, but an item has {size}", status.bytes))
}
