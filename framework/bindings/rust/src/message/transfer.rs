//! Blocking sends and receives.
//!
//! Invariant: each transfer ends within the call that borrows its slice, and that borrow is
//! exclusive wherever the transfer writes.

use std::slice;

use mortise_runtime::Mode;

use super::{Message, Source, Status, dest_number, source_number};
use crate::block::Memory;
use crate::datatype::zeroed;
use crate::{Block, BlockMut, Class, Comm, Datatype, Result};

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
            size => Err(misfit(status, size)),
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
            return Err(misfit(self.status, size));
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

fn misfit(status: Status, size: usize) -> crate::Error {
    Class::TYPE.error(format!("the message has {} bytes, but an item has {size}", status.bytes))
}
