//! What a component lends its host: an event's bytes, a frame's room and its descriptor.
//!
//! Invariant: each is used only in the function that asks for it, which borrows the component all
//! the while. Bytes and room are done with before the component is called again.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use mortise_abi::Peer;
use mortise_abi::btl::{BtlRef, Client, Event, News};
use mortise_abi::pmi::PmiRef;
use mortise_plugin::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A copy of a btl's event.
pub(crate) enum Arrival {
    Frame(Peer, Client, Vec<u8>),
    Done(u64),
}

/// Polls once.
pub(crate) fn next_arrival(btl: &BtlRef) -> Result<Option<Arrival>> {
    let mut event = Event::BLANK;
    if !btl.poll(&mut event)? {
        return Ok(None);
    }
    // SAFETY: the btl has just made the event.
    Ok(Some(match unsafe { event.news() } {
        News::Frame(bytes) => Arrival::Frame(event.peer(), event.client(), bytes.to_vec()),
        News::Done(token) => Arrival::Done(token),
    }))
}

/// Sends by `reserve` and `commit`. Says `false` for *not now*.
pub(crate) fn send_in_place(btl: &BtlRef, to: Peer, client: Client, bytes: &[u8]) -> Result<bool> {
    let room = btl.reserve(to, client, bytes.len())?;
    if room.is_null() {
        return Ok(false);
    }
    // SAFETY: the room has this length.
    unsafe { room.copy_from(bytes.as_ptr(), bytes.len()) };
    btl.commit(to).map(|()| true)
}

/// Says `false` if no descriptor of theirs turned readable in time.
pub(crate) fn wait_for_btls<'a>(btls: impl Iterator<Item = &'a BtlRef>, limit: Duration) -> bool {
    // SAFETY: a btl keeps its descriptor open.
    let borrow = |fd| unsafe { BorrowedFd::borrow_raw(fd) };
    wait(btls.filter_map(BtlRef::descriptor).map(borrow), limit)
}

/// Waits until its fence may be over. A descriptor that never turns readable is a hang.
pub(crate) fn wait_for_pmi(pmi: &PmiRef) {
    match pmi.descriptor() {
        // SAFETY: the component keeps it open.
        Some(fd) => _ = wait([unsafe { BorrowedFd::borrow_raw(fd) }], Duration::MAX),
        None => std::thread::sleep(Duration::from_millis(1)),
    }
}

fn wait<'a>(descriptors: impl IntoIterator<Item = BorrowedFd<'a>>, limit: Duration) -> bool {
    let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
    let mut all: Vec<_> = descriptors.into_iter().map(readable).collect();
    poll(&mut all, Timespec::try_from(limit).ok().as_ref()) != Ok(0)
}
