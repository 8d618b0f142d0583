//! Reads and writes. Every form is one future, which the blocking forms wait for.

use mortise_abi::io::{Direction, Transfer};
use mortise_abi::{Buffer, Class};
use mortise_datatype::Predefined;
use mortise_plugin::Result;

use super::job::Job;
use super::{File, View, non_negative};
use crate::Status;
use crate::objects::{Data, Type};
use crate::progress::request::Request;

/// Where in the view an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// This many etypes in.
    At(i64),
    Individual,
    /// At the shared pointer; in a collective access, in rank order.
    Shared,
}

/// Whether all ranks make an access together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Together {
    No,
    Yes,
}

impl File {
    /// Reads or writes, and returns how much of `data` was moved.
    pub fn access(
        &self,
        direction: Direction,
        position: Position,
        together: Together,
        data: Data<'_>,
    ) -> Result<Status> {
        self.finish(self.start(direction, position, together, data, false)?)
    }

    /// Starts a read or a write. Pointers move at once, by all that was asked for.
    pub fn start_access(
        &self,
        direction: Direction,
        position: Position,
        together: Together,
        data: Data<'_>,
    ) -> Result<Request> {
        self.start(direction, position, together, data, true)
    }

    fn start(
        &self,
        direction: Direction,
        position: Position,
        together: Together,
        data: Data<'_>,
        nonblocking: bool,
    ) -> Result<Request> {
        let (view, collective) = (self.view(), together == Together::Yes);
        self.require(direction)?;
        if collective {
            self.require_no_split()?;
        }
        // A rank whose own arguments are wrong still takes its part, so that no other hangs.
        let (file, outcome) = match self.place(&view, direction, position, collective, &data) {
            Ok(file) => (file, Ok(())),
            Err(error) if collective => (view.range(0, 0)?, Err(error)),
            Err(error) => return Err(error),
        };
        let memory = data.buffer().slice(0, if file.is_empty() { 0 } else { data.len() });
        let mut transfer = Transfer::new(direction, file, memory)
            // Converted data moves piece by piece, and only inside MPI.
            .nonblocking(nonblocking && !view.representation.converts(direction));
        (transfer.collective, transfer.atomic) = (collective, self.is_atomic());
        transfer.view_number = view.number;

        Job::new(self, view, &data, transfer).start(outcome)
    }

    /// Takes part in a collective access with no data, for a rank that is about to report a bad
    /// argument. Otherwise the others would hang.
    pub fn abstain(&self, direction: Direction, position: Position) {
        let (byte, requests) = (Type::predefined(Predefined::Byte), &self.0.comm.engine().requests);
        let started = self.start_access(direction, position, Together::Yes, Data::empty(&byte));
        if let Ok(record) = started.and_then(|request| requests.find(request)) {
            requests.release(record);
        }
    }

    /// Begins a split collective.
    pub fn begin_split(
        &self,
        direction: Direction,
        position: Position,
        data: Data<'_>,
    ) -> Result<()> {
        self.0.split.set(Some(self.start_access(direction, position, Together::Yes, data)?));
        Ok(())
    }

    /// Ends it.
    pub fn end_split(&self) -> Result<Status> {
        let none = || Class::IO.error("no split collective has begun");
        self.finish(self.named(self.0.split.take().ok_or_else(none))?)
    }

    fn finish(&self, request: Request) -> Result<Status> {
        self.0.comm.wait_for(request)
    }

    /// The file's bytes for an access, after moving the pointer that it uses.
    fn place(
        &self,
        view: &View,
        direction: Direction,
        position: Position,
        collective: bool,
        data: &Data<'_>,
    ) -> Result<Buffer> {
        let measure = || {
            let mut len = data.len();
            if view.representation.converts(direction) && len > 0 {
                let stored = view.representation.lay_out(data.ty(), &self.0.comm.engine().lock)?;
                len = stored.bytes_in(len / data.ty().size())?;
            }
            Ok::<_, mortise_plugin::Error>((len, view.etypes_in(len)?))
        };
        let measured = measure();
        let etypes = measured.as_ref().map_or(0, |(_, etypes)| *etypes);
        let start = match position {
            Position::At(offset) => {
                self.require_random_access().and(non_negative("offset", offset))?
            }
            Position::Individual => {
                self.0.position.replace(self.position()?.saturating_add(etypes))
            }
            Position::Shared if collective => self.advance_in_order(etypes)?,
            Position::Shared => self.advance_shared(etypes)?,
        };
        view.range(start, measured?.0)
    }
}
