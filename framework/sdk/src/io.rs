//! MPI's files: the `io` framework, and what its components and those below it have in common.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use mortise_abi::Class;
use mortise_abi::coll::{Call, Operation, Side};
use mortise_abi::io::fbtl::ChannelRef;
use mortise_abi::io::fcoll::{self, StrategyRef};
use mortise_abi::io::fs::StorageRef;
pub use mortise_abi::io::{
    Direction, File, FileRef, FileShape, FileWrapper, Framework, Io, IoRef, IoWrapper, Mode,
    SiteRef, Transfer,
};
use mortise_abi::task::{Routine, TaskRef};
use mortise_plugin::{Error, Result};

use crate::Runs;
use crate::coll::{Buf, BufMut, Coll};

/// The error of a system call, in MPI's class for it. The host adds the file's name.
///
/// ```
/// use mortise_sdk::Class;
///
/// let error = mortise_sdk::io::system_error("open it", std::io::ErrorKind::NotFound);
/// assert_eq!(Class::of(&error), Class::NO_SUCH_FILE);
/// ```
pub fn system_error(action: &str, cause: impl Into<std::io::Error>) -> Error {
    let cause = cause.into();
    let class = match cause.kind() {
        ErrorKind::NotFound => Class::NO_SUCH_FILE,
        ErrorKind::PermissionDenied => Class::ACCESS,
        ErrorKind::AlreadyExists => Class::FILE_EXISTS,
        ErrorKind::StorageFull => Class::NO_SPACE,
        ErrorKind::QuotaExceeded => Class::QUOTA,
        ErrorKind::ReadOnlyFilesystem => Class::READ_ONLY,
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => Class::FILE_IN_USE,
        ErrorKind::InvalidFilename | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
            Class::BAD_FILE
        }
        _ => Class::IO,
    };
    /// `EMFILE`, for which the standard library has no stable kind.
    const OUT_OF_DESCRIPTORS: i32 = 24;
    let is_at_limit = cause.raw_os_error() == Some(OUT_OF_DESCRIPTORS);
    let error = class.error(format!("cannot {action}")).because(cause);
    if is_at_limit { error.help("close some files, or raise `ulimit -n`") } else { error }
}

/// The site's file as a path of this machine, without a prefix such as `ufs:` that names its kind.
pub fn local_path(site: &SiteRef) -> PathBuf {
    let name = site.path();
    let bare = [&b"ufs:"[..], b"nfs:"].iter().find_map(|prefix| name.strip_prefix(*prefix));
    OsStr::from_bytes(bare.unwrap_or(&name)).into()
}

/// A transfer whose buffers live for `'a`.
#[derive(Clone, Copy)]
pub struct Live<'a>(&'a Transfer);

impl std::ops::Deref for Live<'_> {
    type Target = Transfer;

    fn deref(&self) -> &Transfer {
        self.0
    }
}

impl<'a> Live<'a> {
    /// # Safety
    /// All that `transfer` points to lives for `'a`.
    pub unsafe fn new(transfer: &'a Transfer) -> Self {
        Self(transfer)
    }

    /// The program's memory.
    pub fn data(&self) -> Buf<'a> {
        // SAFETY: the transfer is live.
        unsafe { Buf::from_raw(self.memory) }
    }

    /// The same to write to, if the transfer is a read.
    pub fn data_mut(&self) -> Option<BufMut<'a>> {
        // SAFETY: the transfer is live, and its memory is writable if it is a read.
        (self.direction == Direction::Read).then(|| unsafe { Buf::from_raw(self.memory) })
    }

    /// Carries it out without the other ranks.
    pub fn run_alone(&self, storage: &StorageRef, channel: &ChannelRef) -> Result<()> {
        if !self.atomic || self.file.is_empty() {
            return self.move_all(channel, false);
        }
        let (mut start, mut end) = (u64::MAX, 0);
        let mut runs = self.runs();
        while let Some((batch, _)) = runs.next_batch() {
            for run in batch {
                start = start.min(run.displacement as u64);
                end = end.max(run.displacement as u64 + run.len as u64);
            }
        }
        if !storage.lock(start, end - start, self.direction == Direction::Write)? {
            let error = Class::UNSUPPORTED_OPERATION.error("atomic mode needs file locks");
            return Err(error.help("use a file system with locks, and let `fs` take them"));
        }
        self.move_all(channel, true).and(storage.unlock(start, end - start))
    }

    fn runs(&self) -> Runs {
        // SAFETY: the transfer is live.
        unsafe { Runs::new(self.file) }
    }

    fn move_all(&self, channel: &ChannelRef, locked: bool) -> Result<()> {
        let mut runs = self.runs();
        self.moved.set(0);
        while let Some((batch, bytes)) = runs.next_batch() {
            let memory = self.memory.slice(self.moved.get(), bytes);
            // SAFETY: the transfer is live, and its memory is writable if it is a read.
            let moved = unsafe {
                match self.direction {
                    Direction::Read => channel.read(batch, &memory)?,
                    Direction::Write => channel.write(batch, &memory, locked).map(|()| bytes)?,
                }
            };
            self.moved.update(|before| before + moved);
            if moved < bytes {
                break;
            }
        }
        Ok(())
    }
}

/// Makes the routine of a transfer from a future that can talk to the file's other ranks.
///
/// # Safety
/// `'a` outlasts the task, as [`File::start`] promises of its arguments.
pub unsafe fn routine<'a, Owner, F: Future<Output = Result<()>>>(
    task: &'a TaskRef,
    future: impl FnOnce(Coll<'a>) -> F,
) -> Result<Routine> {
    let (team, mut call) = (task.team(), Call::new(Operation::BARRIER, Side::ABSENT, Side::ABSENT));
    (call.rank, call.size) = (team.rank(), team.shape().size);
    let kept = task.scratch(size_of::<Call>())?.cast::<Call>();
    // SAFETY: the scratch memory is fresh, aligned and the task's; the rest is the contract above.
    unsafe {
        kept.write(call);
        Routine::new::<Owner, _>(task, future(Coll::new(&*kept, task)))
    }
}

/// An fcoll component on one file, written as an `async fn`.
///
/// ```
/// use mortise_sdk::Result;
/// use mortise_sdk::coll::Coll;
/// use mortise_sdk::fbtl::ChannelRef;
/// use mortise_sdk::fs::StorageRef;
/// use mortise_sdk::io::{Live, Method};
///
/// struct Alone(StorageRef, ChannelRef);
///
/// impl Method for Alone {
///     async fn transfer<'a>(&'a self, _: Coll<'a>, transfer: Live<'a>, _: bool) -> Result<()> {
///         transfer.run_alone(&self.0, &self.1)
///     }
/// }
/// ```
pub trait Method: Sized + 'static {
    /// Carries out `transfer`. See [`fcoll::Strategy::start`].
    fn transfer<'a>(
        &'a self,
        cx: Coll<'a>,
        transfer: Live<'a>,
        last: bool,
    ) -> impl Future<Output = Result<()>>;

    /// What [`fcoll::Fcoll::attach`] returns.
    fn into_strategy(self) -> StrategyRef {
        StrategyRef::new(Adapter(self))
    }
}

struct Adapter<M>(M);

impl<M: Method> fcoll::Strategy for Adapter<M> {
    unsafe fn start(&self, transfer: &Transfer, last: bool, task: &TaskRef) -> Result<Routine> {
        // SAFETY: the same contract.
        unsafe { routine::<M, _>(task, |cx| self.0.transfer(cx, Live::new(transfer), last)) }
    }
}
