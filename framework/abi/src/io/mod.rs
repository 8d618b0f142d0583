//! `io`: MPI's files.
//!
//! The host keeps access modes, views, individual pointers and data representations, and makes
//! the ranks agree on the errors of collective calls. A component moves bytes. It may build on the
//! four frameworks below it, whose components the host ranks for each file.

pub mod fbtl;
pub mod fcoll;
pub mod fs;
pub mod sharedfp;

use std::cell::Cell;

use abi_stable::StableAbi;
use mortise_plugin::{Result, interface};

use crate::coll::{TeamRef, TeamShape};
use crate::descriptor::size_of_copy;
use crate::task::{Routine, TaskRef};
use crate::{Buffer, LayoutRef};

/// How a file is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Mode {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    /// It is an error if the file exists.
    pub exclusive: bool,
}

/// The kinds of file system that ROMIO takes in front of a name, as in `lustre:out.dat`.
const PREFIXES: [&str; 14] = [
    "bglockless:",
    "daos:",
    "gpfs:",
    "ime:",
    "lustre:",
    "nfs:",
    "panfs:",
    "pvfs:",
    "pvfs2:",
    "quobyte:",
    "testfs:",
    "ufs:",
    "xfs:",
    "zoidfs:",
];

/// Cuts a file's name into a prefix such as `nfs:`, in any case or empty, and the path after it.
pub fn split_prefix(name: &[u8]) -> (&[u8], &[u8]) {
    let mut splits = PREFIXES.iter().filter_map(|known| {
        let split = name.split_at_checked(known.len())?;
        split.0.eq_ignore_ascii_case(known.as_bytes()).then_some(split)
    });
    splits.next().unwrap_or((&[], name))
}

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(u8)]
pub enum Direction {
    Read,
    Write,
}

/// One read or write. Fields are only ever added at the end.
#[derive(Debug, StableAbi)]
#[repr(C)]
pub struct Transfer {
    size_of: u32,
    pub direction: Direction,
    /// Every rank makes such a transfer, in the same order, though some may move nothing. A file's
    /// next one starts only when this one has ended.
    pub collective: bool,
    /// It must appear to happen all at once.
    pub atomic: bool,
    /// Changes whenever the file's view does, on all ranks together.
    pub view_number: u64,
    /// The bytes of the file. It always has a layout, the view's file type, and its addresses are
    /// offsets in the file.
    pub file: Buffer,
    /// As many bytes of memory.
    pub memory: Buffer,
    /// The component sets this to how many it moved: fewer only at the end of the file.
    pub moved: Cell<usize>,
    /// Read it only through [`Transfer::is_nonblocking`].
    nonblocking: bool,
}

impl Clone for Transfer {
    fn clone(&self) -> Self {
        let (size_of, moved) = (size_of_copy::<Self>(self.size_of), self.moved.clone());
        Self { size_of, moved, nonblocking: self.is_nonblocking(), ..*self }
    }
}

impl Transfer {
    /// An independent, blocking transfer that is not atomic.
    pub fn new(direction: Direction, file: Buffer, memory: Buffer) -> Self {
        Self {
            size_of: size_of::<Self>() as u32,
            direction,
            collective: false,
            atomic: false,
            view_number: 0,
            file,
            memory,
            moved: Cell::new(0),
            nonblocking: false,
        }
    }

    /// Whether the program goes on while it runs.
    pub fn is_nonblocking(&self) -> bool {
        self.size_of as usize > std::mem::offset_of!(Self, nonblocking) && self.nonblocking
    }

    /// The same transfer, for a program that goes on meanwhile or for one that waits.
    #[must_use]
    pub fn nonblocking(self, nonblocking: bool) -> Self {
        Self { nonblocking, ..self }
    }
}

/// The host's side of one file.
///
/// The last four methods give the components that agree to serve it, best first. Where there is
/// none, the error lists each one's reason.
#[interface(SiteRef)]
pub trait Site {
    /// The file's name. It holds only during `create`, `set_up` and `delete`: between them the
    /// program may change its directory, or rename the file.
    fn path(&self) -> Vec<u8>;

    /// How it is opened.
    fn mode(&self) -> Mode;

    /// The ranks that open it.
    fn team(&self) -> TeamRef;

    /// The value of an info key that it has now.
    fn hint(&self, key: &str) -> Option<String>;

    /// Tells the program, through `MPI_File_get_info`, of a hint that is in force.
    fn report_hint(&self, key: &str, value: &str);

    /// A layout that [`Layout::serialize`](crate::Layout::serialize) described on another rank.
    fn layout(&self, serialized: &[u8]) -> Result<LayoutRef>;

    /// The `fs` components.
    fn file_systems(&self) -> Result<Vec<fs::FsRef>>;

    /// The `fbtl` components.
    fn byte_movers(&self) -> Result<Vec<fbtl::FbtlRef>>;

    /// The `fcoll` components.
    fn collectives(&self) -> Result<Vec<fcoll::FcollRef>>;

    /// The `sharedfp` components.
    fn shared_pointers(&self) -> Result<Vec<sharedfp::SharedfpRef>>;
}

/// What selection may know of a file. It is equal on all its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct FileShape {
    pub team: TeamShape,
    pub mode: Mode,
}

/// An open io component.
#[interface(IoRef)]
pub trait Io {
    /// Agrees to serve such a file, or [declines](mortise_plugin::Error::declined).
    fn serves(&self, shape: &FileShape, path: &[u8]) -> Result<()>;

    /// Its state for one file, which `set_up` then opens.
    fn create(&self, site: &SiteRef) -> Result<FileRef>;

    /// Deletes a file that is not open.
    fn delete(&self, site: &SiteRef) -> Result<()>;
}

/// An io component on one file. It may wait for storage, but never for another rank's next call.
#[interface(FileRef)]
pub trait File {
    /// One round of opening, as in [`Window::set_up`](crate::osc::Window::set_up). An error on any
    /// rank is the error of all.
    fn set_up(&self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>>;

    /// Makes the future that carries out `transfer`.
    ///
    /// # Safety
    /// `transfer`, `task` and this file outlive the routine, and all that `transfer` points to
    /// outlives the task.
    unsafe fn start(&self, transfer: &Transfer, task: &TaskRef) -> Result<Routine>;

    /// Its bytes, for what one rank does alone: asking or changing the size, and syncing.
    fn storage(&self) -> Result<fs::StorageRef>;

    /// Its shared pointer.
    fn pointer(&self) -> Result<sharedfp::PointerRef>;
}

mortise_plugin::plain!(Mode, FileShape);

/// Declares `io` or a framework below it. Each can reach the interfaces of all the others.
macro_rules! io_framework {
    ($(#[doc = $help:literal])+ $name:literal, $module:ty) => {
        mpi_framework! {
            $(#[doc = $help])+
            Framework, $name, version 1, $module, $crate::io::SiteRef, $crate::io::FileRef,
            $crate::io::fs::FsRef, $crate::io::fs::StorageRef, $crate::io::fbtl::FbtlRef,
            $crate::io::fbtl::ChannelRef, $crate::io::fcoll::FcollRef,
            $crate::io::fcoll::StrategyRef, $crate::io::sharedfp::SharedfpRef,
            $crate::io::sharedfp::PointerRef, $crate::coll::TeamRef, $crate::task::TaskRef
        }
    };
}
use io_framework;

io_framework! {
    /// Serves MPI's files.
    "io", IoRef
}
