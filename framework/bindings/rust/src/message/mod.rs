//! Blocking point-to-point communication.

mod transfer;

use mortise_runtime as rt;

use crate::library::{Guarded, rank_number};
use crate::{Comm, Datatype, Result};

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
        Ok(self.look(source_number(source), tag, true)?.expect("it has waited"))
    }

    /// Describes a matching message, if one has come.
    pub fn try_probe(&self, source: impl Into<Source>, tag: i32) -> Result<Option<Status>> {
        self.look(source_number(source), tag, false)
    }

    fn look(&self, source: i32, tag: i32, wait: bool) -> Result<Option<Status>> {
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
