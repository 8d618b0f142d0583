//! Finds the place in the program that an MPI call comes from, at no cost to the entry points.
//!
//! Unwinding the stack takes microseconds. But the frames of our own libraries have fixed sizes, so
//! one unwinding teaches how far above each of their return addresses the next one lies.
//!
//! C1. A distance is followed only from a return address in our own code, and so ends within the
//!     frame that it belongs to. No other frame is read: it may hold an array of any size.

use std::collections::HashMap;
use std::ffi::{OsString, c_int, c_void};
use std::path::{Path, PathBuf};

use mortise_link::profile::Caller;

use crate::process::single_instance::own_file;
use crate::progress::word_hash::WordMap;

const WORD: usize = size_of::<usize>();

/// Our Fortran libraries, which lie beside the C library that they call.
const FORTRAN_LIBRARIES: [&str; 2] = ["libmpifort", "libmpi_mpifh"];

/// How the symbols begin that only pass a call on: MPI's and Boost's C++ classes, and profilers.
const WRAPPERS: [&str; 5] = ["_ZN3MPI", "_ZNK3MPI", "_ZN5boost3mpi", "_ZNK5boost3mpi", "MPI_"];

/// How a binding is joined to its program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    /// It is a shared library, whose frames are not the program's.
    Shared,
    /// It is compiled into the program, so that only debug information tells the two apart.
    Static,
}

/// A return address outside our libraries, or zero.
pub(super) enum Found {
    Native(usize),
    /// It lies in mpi4py.
    Python(usize),
}

/// What a return address leads into.
#[derive(Clone, Copy)]
enum Frame {
    /// Our own code, with the bytes from this return address to the next, if they are known.
    Own(Option<usize>),
    Wrapper,
    Python,
    Program,
}

/// The frames of ours that lay between an earlier call and the program. The next call of that
/// function mostly has the same, and checking them is quicker than looking each up.
#[derive(Default)]
pub(super) struct Shortcut {
    /// The return addresses in our own code, each with its distance from the anchor.
    own: Vec<(usize, usize)>,
    /// The distance of the next one.
    last: usize,
}

impl Shortcut {
    /// Where the program's return address lies, if it is the first above `local`.
    #[inline(always)]
    pub fn slot_above(&self, anchor: usize, local: usize) -> Option<usize> {
        let is_below = self.own.last().is_none_or(|(_, at)| anchor + at < local);
        Some(anchor + self.last).filter(|slot| is_below && *slot > local)
    }

    /// The return address above those frames, if they are on the stack again.
    ///
    /// # Safety
    /// As for [`Callers::find`].
    #[inline(always)]
    pub unsafe fn follow(&self, anchor: usize) -> Option<usize> {
        // SAFETY: by C1, since each word is read only once those below it have matched.
        unsafe {
            let fits = self.own.iter().all(|(address, at)| word_at(anchor + at) == *address);
            fits.then(|| word_at(anchor + self.last))
        }
    }
}

pub(super) struct Callers {
    /// Bytes from the anchor to the first return address.
    first: Option<usize>,
    frames: WordMap<usize, Frame>,
    own_file: PathBuf,
    /// The real path for each of the loader's names.
    files: HashMap<OsString, PathBuf>,
}

impl Callers {
    pub fn new() -> Self {
        let (first, frames, files) = Default::default();
        Self { first, frames, files, own_file: own_file().unwrap_or_default() }
    }

    /// Also brings `shortcut` up to date.
    ///
    /// # Safety
    /// `anchor` is the exposed address of a local word of a running function. It is the same local
    /// of the same function each time.
    pub unsafe fn find(
        &mut self,
        anchor: usize,
        linkage: Linkage,
        shortcut: &mut Shortcut,
    ) -> Found {
        shortcut.own.clear();
        shortcut.last = self.first.unwrap_or(0);
        while shortcut.last > 0 {
            // SAFETY: by C1.
            let address = unsafe { word_at(anchor + shortcut.last) };
            match self.frames.get(&address) {
                Some(Frame::Own(Some(distance))) => {
                    shortcut.own.push((address, shortcut.last));
                    shortcut.last += distance;
                }
                Some(Frame::Program) => return Found::Native(address),
                Some(Frame::Python) => return Found::Python(address),
                Some(Frame::Own(None) | Frame::Wrapper) | None => break,
            }
        }
        self.unwind(anchor, linkage)
    }

    #[cold]
    fn unwind(&mut self, anchor: usize, linkage: Linkage) -> Found {
        let mut found = Found::Native(0);
        // The last return address, if any, and where it lies; `None` after a frame that is not ours.
        let mut last = Some((None, anchor));
        for_each_frame(&mut |address, stack_pointer| {
            if stack_pointer <= anchor {
                return true;
            }
            let slot = last.and_then(|(inner, below)| {
                let mut slots = (below + WORD..stack_pointer).step_by(WORD).rev();
                // SAFETY: those words lie within the frames of running functions.
                let slot = slots.find(|slot| unsafe { word_at(*slot) } == address)?;
                match inner {
                    Some(inner) => drop(self.frames.insert(inner, Frame::Own(Some(slot - below)))),
                    None => self.first = Some(slot - below),
                }
                Some(slot)
            });
            let known = self.frames.get(&address).copied();
            let frame = known.unwrap_or_else(|| self.classify(address, linkage));
            self.frames.insert(address, frame);
            match frame {
                Frame::Own(_) => last = slot.map(|slot| (Some(address), slot)),
                Frame::Wrapper => last = None,
                Frame::Python => found = Found::Python(address),
                Frame::Program => found = Found::Native(address),
            }
            matches!(found, Found::Native(0))
        });
        found
    }

    fn classify(&mut self, address: usize, linkage: Linkage) -> Frame {
        let Caller::Native { file, symbol, .. } = self.describe(address) else {
            return Frame::Program;
        };
        let (file, own) = (Path::new(&file), &self.own_file);
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_fortran = FORTRAN_LIBRARIES.iter().any(|start| name.starts_with(start));
        if linkage == Linkage::Static {
            Frame::Program
        } else if file == own || (is_fortran && file.parent() == own.parent()) {
            Frame::Own(None)
        } else if file.parent().is_some_and(|folder| folder.ends_with("mpi4py")) {
            Frame::Python
        } else if symbol.is_some_and(|symbol| WRAPPERS.iter().any(|it| symbol.starts_with(it))) {
            Frame::Wrapper
        } else {
            Frame::Program
        }
    }

    /// The call that returns to `address`.
    pub fn describe(&mut self, address: usize) -> Caller {
        // The return address itself may lie in the next line, or the next function.
        let call = std::ptr::without_provenance(address.wrapping_sub(1));
        // SAFETY: the code there is running, so its file stays loaded.
        let Some(found) = (unsafe { mortise_link::crash::locate(call) }) else {
            return Caller::Unknown;
        };
        let file = self.files.entry(found.file.into()).or_insert_with_key(|name| {
            let name = Path::new(if name.is_empty() { "/proc/self/exe".as_ref() } else { &**name });
            name.canonicalize().unwrap_or_else(|_| name.into())
        });
        let symbol = found.symbol.map(|symbol| symbol.to_string_lossy().into_owned());
        Caller::Native { file: file.clone().into(), address: found.address as u64, symbol }
    }
}

/// # Safety
/// `slot` is an aligned address within this thread's running frames.
#[inline(always)]
unsafe fn word_at(slot: usize) -> usize {
    // SAFETY: by the contract above. The compiler knows nothing of the word, hence volatile.
    unsafe { std::ptr::with_exposed_provenance::<usize>(slot).read_volatile() }
}

/// Takes a frame's return address and stack pointer, and says whether to go on to its caller.
type Visit<'a> = &'a mut dyn FnMut(usize, usize) -> bool;

fn for_each_frame(mut visit: Visit<'_>) {
    type Step = extern "C" fn(*mut c_void, *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(step: Step, argument: *mut c_void) -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }
    extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 5;
        // SAFETY: the unwinder passes its context, and the argument that it was given below.
        let goes_on = unsafe {
            (*visit.cast::<Visit<'_>>())(_Unwind_GetIP(context), _Unwind_GetCFA(context))
        };
        if goes_on { GO_ON } else { STOP }
    }
    // SAFETY: `step` takes this argument, which outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}
