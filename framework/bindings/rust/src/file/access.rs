//! Reading and writing a file, blocking or in a scope.
//!
//! Invariant: only the methods here call the two `access` functions. Each passes a slice that it
//! has borrowed until the access ends, for the call or for the scope, and exclusively to read into
//! it.

use mortise_runtime::activity::Function;
use mortise_runtime::file::{Direction, Position, Together};

use super::{At, File, signed};
use crate::block::Memory;
use crate::request::Kind;
use crate::{Datatype, Request, Result, Scope};

/// Blocking accesses.
impl File<'_> {
    /// Reads, and says how many items there were before the end of the file.
    pub fn read<T: Datatype>(&self, at: impl Into<At>, into: &mut [T]) -> Result<usize> {
        self.access::<T>(Direction::Read, position(at), Together::No, Memory::exclusive(into))
    }

    /// As [`File::read`], on all ranks together, which lets them merge their accesses.
    pub fn read_all<T: Datatype>(&self, at: impl Into<At>, into: &mut [T]) -> Result<usize> {
        self.access::<T>(Direction::Read, position(at), Together::Yes, Memory::exclusive(into))
    }

    /// Writes all of `items`.
    pub fn write<T: Datatype>(&self, at: impl Into<At>, items: &[T]) -> Result<()> {
        self.access::<T>(Direction::Write, position(at), Together::No, Memory::shared(items))
            .map(drop)
    }

    /// As [`File::write`], on all ranks together, which lets them merge their accesses.
    pub fn write_all<T: Datatype>(&self, at: impl Into<At>, items: &[T]) -> Result<()> {
        self.access::<T>(Direction::Write, position(at), Together::Yes, Memory::shared(items))
            .map(drop)
    }

    fn access<T: Datatype>(
        &self,
        direction: Direction,
        position: Position,
        together: Together,
        memory: Memory,
    ) -> Result<usize> {
        let [function, _] = functions(direction, together);
        self.raw.call(function, |file| {
            let typed = memory.typed(self.raw.library);
            // SAFETY: the access ends within this call, and what is read into is exclusive.
            let moved = file.access(direction, position, together, unsafe { typed.data() }?)?;
            Ok(moved.len.checked_div(self.raw.library.type_of::<T>().size()).unwrap_or(0))
        })
    }
}

/// Nonblocking file accesses. A request's [`Status`](crate::Status) says how much was moved.
impl<'s> Scope<'s, '_> {
    /// Starts a [`File::read`].
    pub fn read<T: Datatype>(
        self,
        file: &File<'_>,
        at: impl Into<At>,
        into: &'s mut [T],
    ) -> Result<Request<'s>> {
        self.access(file, (Direction::Read, position(at), Together::No), Memory::exclusive(into))
    }

    /// Starts a [`File::read_all`].
    pub fn read_all<T: Datatype>(
        self,
        file: &File<'_>,
        at: impl Into<At>,
        into: &'s mut [T],
    ) -> Result<Request<'s>> {
        self.access(file, (Direction::Read, position(at), Together::Yes), Memory::exclusive(into))
    }

    /// Starts a [`File::write`].
    pub fn write<T: Datatype>(
        self,
        file: &File<'_>,
        at: impl Into<At>,
        items: &'s [T],
    ) -> Result<Request<'s>> {
        self.access(file, (Direction::Write, position(at), Together::No), Memory::shared(items))
    }

    /// Starts a [`File::write_all`].
    pub fn write_all<T: Datatype>(
        self,
        file: &File<'_>,
        at: impl Into<At>,
        items: &'s [T],
    ) -> Result<Request<'s>> {
        self.access(file, (Direction::Write, position(at), Together::Yes), Memory::shared(items))
    }

    fn access(
        self,
        file: &File<'_>,
        (direction, position, together): (Direction, Position, Together),
        memory: Memory,
    ) -> Result<Request<'s>> {
        let [_, function] = functions(direction, together);
        // SAFETY: the four callers borrow it for the scope, and exclusively to read into it.
        unsafe {
            self.start(function, memory, Kind::Other, |_, data| {
                file.raw.inside().start_access(direction, position, together, data)
            })
        }
    }
}

fn position(at: impl Into<At>) -> Position {
    match at.into() {
        At::Offset(offset) => Position::At(signed(offset)),
        At::Pointer => Position::Individual,
        At::Shared => Position::Shared,
    }
}

/// The blocking and the nonblocking one, wherever the access starts.
fn functions(direction: Direction, together: Together) -> [&'static Function; 2] {
    match (direction, together) {
        (Direction::Read, Together::No) => [function!(File_read), function!(File_iread)],
        (Direction::Read, Together::Yes) => [function!(File_read_all), function!(File_iread_all)],
        (Direction::Write, Together::No) => [function!(File_write), function!(File_iwrite)],
        (Direction::Write, Together::Yes) => {
            [function!(File_write_all), function!(File_iwrite_all)]
        }
    }
}
