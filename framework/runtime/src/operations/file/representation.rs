//! Data representations: how elements look in a file, and converting them a piece at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::rc::Rc;

use mortise_abi::Class;
use mortise_abi::io::Direction;
use mortise_datatype::{Datatype, Predefined};
use mortise_plugin::Result;

use crate::objects::Type;
use crate::progress::lock::RuntimeLock;

/// Gives the bytes of an element in the file. It runs outside the lock.
pub type ExtentFunction = dyn Fn(Predefined) -> Result<usize>;

/// Converts between items in memory and the file's bytes: `(base, type, elements, file's bytes,
/// index of the first element)`. It runs outside the lock, so it must not clone or drop the type.
pub type Conversion = dyn Fn(*mut u8, &Type, usize, *mut u8, u64) -> Result<()>;

/// How data is stored in a file.
#[derive(Clone)]
pub enum Representation {
    Native,
    /// The same as native, under its own name.
    Internal,
    External32,
    User(Rc<UserRepresentation>),
}

/// What `MPI_Register_datarep` was given. Without a conversion, data moves as it is in memory.
pub struct UserRepresentation {
    name: Vec<u8>,
    read: Option<Box<Conversion>>,
    write: Option<Box<Conversion>>,
    extent: Box<ExtentFunction>,
    extents: RefCell<HashMap<Predefined, usize>>,
}

/// The representations that a process knows.
#[derive(Default)]
pub struct Representations(RefCell<Vec<Representation>>);

impl Representations {
    /// Those that the standard defines.
    pub const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    /// The one called `name`.
    pub fn find(&self, name: &[u8]) -> Result<Representation> {
        use Representation::{External32, Internal, Native};
        let mut all = [Native, Internal, External32].into_iter().chain(self.0.borrow().clone());
        all.find(|known| known.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Class::UNSUPPORTED_DATAREP
                .error(format!("datarep is `{}`, which is not registered", name.escape_ascii()))
                .help("use `native`, `internal` or `external32`, or call MPI_Register_datarep")
        })
    }

    /// Adds one.
    pub fn register(
        &self,
        name: &[u8],
        [read, write]: [Option<Box<Conversion>>; 2],
        extent: Box<ExtentFunction>,
    ) -> Result<()> {
        if self.find(name).is_ok() {
            return Err(Class::DUP_DATAREP
                .error(format!("datarep is `{}`, which exists already", name.escape_ascii())));
        }
        let (name, extents) = (name.to_owned(), RefCell::default());
        let user = UserRepresentation { name, read, write, extent, extents };
        self.0.borrow_mut().push(Representation::User(Rc::new(user)));
        Ok(())
    }
}

/// Some whole elements of a program's data.
#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    /// Where they start in the packed data, in bytes and in elements.
    pub offset: usize,
    pub index: u64,
    pub elements: usize,
    /// Their bytes in memory, and in the file.
    pub native: usize,
    pub stored: usize,
}

impl Piece {
    /// The empty piece just after this one.
    pub fn next(&self) -> Self {
        let (offset, index) = (self.offset + self.native, self.index + self.elements as u64);
        Self { offset, index, ..Self::default() }
    }
}

impl Representation {
    /// Its name in `MPI_File_set_view`.
    pub fn name(&self) -> &[u8] {
        match self {
            Self::Native => b"native",
            Self::Internal => b"internal",
            Self::External32 => b"external32",
            Self::User(user) => &user.name,
        }
    }

    /// Whether data must be converted on its way.
    pub(super) fn converts(&self, direction: Direction) -> bool {
        match self {
            Self::Native | Self::Internal => false,
            Self::External32 => true,
            Self::User(user) => user.conversion(direction).is_some(),
        }
    }

    /// The type as it lies in a file. This also learns the sizes of its elements there.
    pub(super) fn lay_out(&self, ty: &Type, lock: &RuntimeLock) -> Result<Type> {
        if matches!(self, Self::Native | Self::Internal) {
            return Ok(ty.clone());
        }
        let mut failure = None;
        let mut learn = |element| {
            if let Self::User(user) = self
                && !user.extents.borrow().contains_key(&element)
            {
                match lock.unlocked(|| (user.extent)(element)) {
                    Ok(size) => drop(user.extents.borrow_mut().insert(element, size)),
                    Err(error) => failure = Some(error),
                }
            }
            self.stored_size(element)
        };
        let stored = ty.with_element_sizes(&mut learn).map_err(|cause| Class::TYPE.error(cause));
        failure.map_or(stored, Err).map(|stored| Type::new(stored).committed())
    }

    fn stored_size(&self, element: Predefined) -> usize {
        match self {
            Self::Native | Self::Internal => element.size(),
            Self::External32 => element.external_size(),
            Self::User(user) => user.extents.borrow().get(&element).copied().unwrap_or(0),
        }
    }

    /// Extends the empty piece `start` over the data of `len` bytes, to at most `capacity` bytes of the
    /// file. [`Representation::lay_out`] has seen the type.
    pub(super) fn fill(&self, start: Piece, ty: &Datatype, len: usize, capacity: usize) -> Piece {
        let mut piece = start;
        // Elements are at most this many times larger in memory, so no more need be looked at.
        let reach = (len - start.offset).min(capacity.saturating_mul(32));
        ty.elements(start.offset, reach, |element, count| {
            let stored = self.stored_size(element);
            let taken = (capacity - piece.stored).checked_div(stored).unwrap_or(count).min(count);
            piece.elements += taken;
            piece.native += taken * element.size();
            piece.stored += taken * stored;
            if taken < count { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        piece
    }
}

impl UserRepresentation {
    pub(super) fn conversion(&self, direction: Direction) -> Option<&Conversion> {
        match direction {
            Direction::Read => self.read.as_deref(),
            Direction::Write => self.write.as_deref(),
        }
    }
}
