//! Files: MPI's rules for I/O, over an io component.

mod access;
mod job;
mod open;
mod pointers;
mod representation;
mod site;
mod view;

use mortise_abi::task::Turns;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mortise_abi::Class;
pub use mortise_abi::io::Direction;
use mortise_abi::io::FileRef;
use mortise_plugin::{Error, Result};

pub use self::access::{Position, Together};
pub(crate) use self::job::Accesses;
pub use self::open::AccessMode;
use self::open::DirEntry;
pub use self::pointers::Whence;
pub use self::representation::{Conversion, ExtentFunction, Representation, Representations};
use self::site::Settings;
pub use self::view::View;
use crate::objects::info::sets_parameter;
use crate::objects::{Annotated, Annotations, Comm, Group, Info, ObjectKind, Type};
use crate::progress::request::Request;

/// An open file. Clones are the same object.
#[derive(Clone)]
pub struct File(Rc<FileState>);

struct FileState {
    module: FileRef,
    settings: Rc<Settings>,
    /// Its own, for the messages of collective calls.
    comm: Comm,
    mode: AccessMode,
    /// What closing deletes. Only rank 0 has it, and only for a file with a path on this machine.
    entry: Option<DirEntry>,
    view: RefCell<Rc<View>>,
    /// The individual pointer, in etypes.
    position: Cell<u64>,
    atomic: Cell<bool>,
    /// The split collective that has begun.
    split: Cell<Option<Request>>,
    /// The queue of its collective accesses.
    turns: Turns,
    /// How many nonblocking accesses have not ended.
    under_way: Cell<usize>,
}

impl Annotated for File {
    const OBJECT_KIND: ObjectKind = ObjectKind::File;

    fn annotations(&self) -> &Annotations {
        self.0.comm.annotations()
    }
}

impl File {
    /// The processes that opened it.
    pub fn group(&self) -> &Group {
        self.0.comm.group()
    }

    /// How it was opened.
    pub fn mode(&self) -> AccessMode {
        self.0.mode
    }

    /// The hints that are in force.
    pub fn info(&self) -> Info {
        self.0.settings.hints.in_force(&self.0.comm.engine().process.mca, &[])
    }

    /// Adds hints. The components stay those that were chosen at opening.
    pub fn set_info(&self, hints: &Info) {
        let mca = &self.0.comm.engine().process.mca;
        let mut given = self.0.settings.hints.given.borrow_mut();
        for (key, value) in hints.iter() {
            if key != "filename" && !sets_parameter(mca, key, value) {
                given.set(key, value);
            }
        }
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.named(self.0.module.storage()?.size())
    }

    /// Cuts it or extends it, on all ranks together.
    pub fn resize(&self, size: i64) -> Result<()> {
        self.change_size(size, |size| self.0.module.storage()?.resize(size))
    }

    /// Makes room for its first `size` bytes, on all ranks together.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.change_size(size, |size| self.0.module.storage()?.preallocate(size))
    }

    fn change_size(&self, size: i64, change: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        self.require(Direction::Write)?;
        self.require_random_access()?;
        self.finish_accesses();
        self.require_same("size", size as u64)?;
        let size = non_negative("size", size)?;
        self.agree(if self.0.comm.rank() == 0 { change(size) } else { Ok(()) })
    }

    /// Puts what all ranks wrote on the device, where all then see it.
    pub fn sync(&self) -> Result<()> {
        let split = self.require_no_split();
        self.finish_accesses();
        self.0.comm.agree(split.and_then(|()| self.named(self.0.module.storage()?.sync())))
    }

    /// Whether each access happens all at once.
    pub fn is_atomic(&self) -> bool {
        self.0.atomic.get()
    }

    /// Changes that, on all ranks together.
    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.finish_accesses();
        self.require_same("flag", atomic.into())?;
        self.0.atomic.set(atomic);
        Ok(())
    }

    /// The part of the file that this rank sees.
    pub fn view(&self) -> Rc<View> {
        self.0.view.borrow().clone()
    }

    /// Changes the view, on all ranks together, and puts the pointers back to zero. With no
    /// `displacement` it starts where the shared pointer is.
    pub fn set_view(
        &self,
        displacement: Option<i64>,
        etype: &Type,
        filetype: &Type,
        representation: Result<Representation>,
    ) -> Result<()> {
        self.barrier()?;
        let make = || {
            self.require_no_split()?;
            let start = match (displacement, self.0.mode.sequential) {
                (Some(displacement), false) => non_negative("disp", displacement)?,
                (None, true) => self.view().byte_offset(self.shared_position()?)?,
                _ => {
                    let rule = "disp must be MPI_DISPLACEMENT_CURRENT in a sequential file, and only there";
                    return Err(Class::ARG.error(rule));
                }
            };
            let (number, lock) = (self.view().number + 1, &self.0.comm.engine().lock);
            View::new(start, etype, filetype, representation?, number, self.0.mode.writes(), lock)
        };
        self.0.view.replace(Rc::new(self.agree(make())?));
        self.0.position.set(0);
        self.agree(self.restart_shared_at_root(0))
    }

    /// The extent of `ty` in the file's data representation.
    pub fn extent_of(&self, ty: &Type) -> Result<isize> {
        Ok(self.view().representation.lay_out(ty, &self.0.comm.engine().lock)?.extent())
    }

    /// The standard has the program wait for its nonblocking accesses first. One that has not, or that
    /// has freed a request, must still lose no data.
    fn finish_accesses(&self) {
        if self.0.split.get().is_none() {
            self.0.comm.engine().wait_until(|| self.0.under_way.get() == 0);
        }
    }

    fn barrier(&self) -> Result<()> {
        self.0.comm.collective(&crate::operations::coll::Collective::barrier())
    }

    /// Waits for all ranks. If any has failed, all do.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.named(self.0.comm.agree(outcome))
    }

    fn named<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.0.settings.name(error))
    }

    fn require_same(&self, argument: &str, value: u64) -> Result<()> {
        let Some(other) = self.0.comm.first_to_differ(value)? else { return Ok(()) };
        Err(Class::NOT_SAME.error(format!("{argument} differs on ranks 0 and {other}")))
    }

    fn require(&self, direction: Direction) -> Result<()> {
        self.named(match direction {
            Direction::Read if self.0.mode.write_only => {
                Err(Class::ACCESS.error("it is open only for writing"))
            }
            Direction::Write if self.0.mode.read_only => {
                Err(Class::READ_ONLY.error("it is open only for reading"))
            }
            _ => Ok(()),
        })
    }

    fn require_random_access(&self) -> Result<()> {
        if !self.0.mode.sequential {
            return Ok(());
        }
        let rule =
            "it was opened with MPI_MODE_SEQUENTIAL, which allows only shared access in order";
        self.named(Err(Class::UNSUPPORTED_OPERATION.error(rule)))
    }

    fn require_no_split(&self) -> Result<()> {
        match self.0.split.get() {
            Some(_) => {
                self.named(Err(Class::IO.error("a split collective has begun and not ended")))
            }
            None => Ok(()),
        }
    }
}

fn non_negative(argument: &str, value: i64) -> Result<u64, Error> {
    let negative =
        |_| Class::ARG.error(format!("{argument} is {value}, but it must not be negative"));
    u64::try_from(value).map_err(negative)
}
