//! Parallel files.

use std::io::SeekFrom;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use mortise_runtime::Type;
use mortise_runtime::activity::Function;
use mortise_runtime::file::{self as rt, AccessMode, Direction, Position, Together, Whence};

use crate::block::Memory;
use crate::library::{Guarded, info_of};
use crate::request::Kind;
use crate::{Comm, Datatype, Request, Result, Scope, Selection};

/// How to open a [`File`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    read: bool,
    write: bool,
    mode: AccessMode,
    hints: Vec<(String, String)>,
}

impl OpenOptions {
    /// For reading.
    pub fn read(self) -> Self {
        Self { read: true, ..self }
    }

    /// For writing.
    pub fn write(self) -> Self {
        Self { write: true, ..self }
    }

    /// Makes the file if there is none. One that exists keeps its contents.
    pub fn create(self) -> Self {
        Self { mode: AccessMode { create: true, ..self.mode }, ..self }
    }

    /// Makes the file, and fails if there is one.
    pub fn create_new(self) -> Self {
        Self { mode: AccessMode { create: true, exclusive: true, ..self.mode }, ..self }
    }

    /// Starts the pointers at the end.
    pub fn append(self) -> Self {
        Self { mode: AccessMode { append: true, ..self.mode }, ..self }
    }

    /// Has [`File::close`] delete it.
    pub fn delete_on_close(self) -> Self {
        Self { mode: AccessMode { delete_on_close: true, ..self.mode }, ..self }
    }

    /// Gives one of MPI's hints, or chooses I/O components or sets one of their parameters.
    pub fn hint(mut self, key: &str, value: &str) -> Self {
        self.hints.push((key.into(), value.into()));
        self
    }

    /// Opens it on all ranks of `comm`, which give the same options.
    pub fn open<'m>(self, comm: &Comm<'m>, path: impl AsRef<Path>) -> Result<File<'m>> {
        let Self { read, write, mode, hints } = self;
        let (read_only, write_only) = (read && !write, write && !read);
        let mode = AccessMode { read_only, write_only, read_write: read && write, ..mode };
        let hints: Vec<_> =
            hints.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let (path, info) = (path.as_ref().as_os_str().as_bytes(), info_of(&hints));
        let raw =
            comm.raw.call(function!(File_open), |comm| rt::File::open(comm, path, mode, &info))?;
        let raw = Guarded::new(comm.library(), raw);
        Ok(File { raw, barrier_comm: comm.duplicate(), is_closed: false })
    }
}

/// Where an access starts. An offset converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    /// This many items into the view; without a view, bytes.
    Offset(u64),
    /// At this rank's pointer, which moves on.
    Pointer,
    /// At the pointer that all ranks share; in a collective access, in rank order.
    Shared,
}

impl From<u64> for At {
    fn from(offset: u64) -> Self {
        Self::Offset(offset)
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// How items are stored in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Representation {
    /// As in memory.
    Native,
    /// In MPI's portable, big-endian form.
    External32,
}

/// A file that the ranks of a communicator have open together.
///
/// ```
/// # use mortise_mpi::{prelude::*, File, Representation, Selection};
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// # let path = std::env::temp_dir().join(format!("matrix-{}", std::process::id()));
/// let file = File::options().read().write().create().delete_on_close().open(world, &path)?;
/// let own_column = Selection::subarray(&[3, world.size()], &[0..3, world.rank()..world.rank() + 1])?;
/// file.set_view::<f64>(0, &own_column, Representation::Native)?;
/// file.write_all(0, &[1.0, 2.0, 3.0])?;
/// let mut last = [0.0];
/// assert_eq!((file.read(2, &mut last)?, last), (1, [3.0]));
/// file.close()
/// # }).unwrap();
/// ```
///
/// All ranks [`close`](File::close) it, or all drop it. Dropping never waits, and so neither
/// syncs nor deletes.
pub struct File<'m> {
    raw: Guarded<'m, rt::File>,
    /// Tells when all ranks have dropped it.
    barrier_comm: Comm<'m>,
    is_closed: bool,
}

impl File<'_> {
    /// The start of the options for opening one.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }

    /// From byte `start` on, the file is an array of `T`, of which this rank sees `selection`, over
    /// and over. All ranks call it, and the pointers go back to zero.
    pub fn set_view<T: Datatype>(
        &self,
        start: u64,
        selection: &Selection<T>,
        representation: Representation,
    ) -> Result<()> {
        let representation = match representation {
            Representation::Native => rt::Representation::Native,
            Representation::External32 => rt::Representation::External32,
        };
        self.raw.call(function!(File_set_view), |file| {
            let (item, tile) = (self.raw.library.type_of::<T>(), Type::new(selection.0.clone()));
            file.set_view(Some(signed(start)), item, &tile.committed(), Ok(representation))
        })
    }

    /// Moves this rank's pointer, in items of the view, and says where it then is.
    pub fn seek(&self, to: SeekFrom) -> Result<u64> {
        let (offset, whence) = offset_and_whence(to);
        self.raw.with(|file| file.seek(offset, whence).and_then(|()| file.position()))
    }

    /// Moves the shared pointer, on all ranks together.
    pub fn seek_shared(&self, to: SeekFrom) -> Result<()> {
        let (offset, whence) = offset_and_whence(to);
        self.raw.call(function!(File_seek_shared), |file| file.seek_shared(offset, whence))
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.raw.with(rt::File::size)
    }

    /// Cuts or extends it to `bytes`, on all ranks together.
    pub fn resize(&self, bytes: u64) -> Result<()> {
        self.raw.call(function!(File_set_size), |file| file.resize(signed(bytes)))
    }

    /// Makes each access happen all at once, or no longer, on all ranks together.
    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.raw.call(function!(File_set_atomicity), |file| file.set_atomic(atomic))
    }

    /// Puts what all ranks wrote on the device, where all then see it. All ranks call it.
    pub fn sync(&self) -> Result<()> {
        self.raw.call(function!(File_sync), rt::File::sync)
    }

    /// Syncs and closes it, on all ranks together.
    pub fn close(mut self) -> Result<()> {
        self.is_closed = true;
        self.raw.call(function!(File_close), rt::File::close)
    }
}

fn offset_and_whence(to: SeekFrom) -> (i64, Whence) {
    match to {
        SeekFrom::Start(offset) => (signed(offset), Whence::Start),
        SeekFrom::Current(offset) => (offset, Whence::Current),
        SeekFrom::End(offset) => (offset, Whence::End),
    }
}

impl Drop for File<'_> {
    fn drop(&mut self) {
        if !self.is_closed {
            let (library, comm) = (self.raw.library, self.barrier_comm.raw.inside());
            self.raw.with(|raw| library.linger_for_all(comm, Box::new(raw.clone())));
        }
    }
}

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
