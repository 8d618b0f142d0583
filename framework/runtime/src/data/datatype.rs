//! Datatypes as MPI objects.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

use mortise_abi::{Buffer, Class, LayoutRef, Reduction};
use mortise_datatype::{Datatype, Predefined};
use mortise_op::Builtin;
use mortise_plugin::Result;

use super::layout::TypeLayout;
use super::too_large;
use crate::op::predefined_reduction;
use crate::{Annotated, Annotations, ObjectKind};

/// A datatype as a program holds it. Clones are the same object.
#[derive(Clone)]
pub struct Type(Rc<TypeState>);

struct TypeState {
    size: usize,
    /// Where the data start, if any number of items are one run of bytes.
    solid: Option<isize>,
    committed: Cell<bool>,
    datatype: Datatype,
    layout: LayoutRef,
    /// The last predefined operation on it, and its kernel.
    last_op: Cell<Option<Builtin>>,
    last_reduction: Cell<Reduction>,
    large: Cell<bool>,
    annotations: Annotations,
}

impl Type {
    /// A derived type, not yet committed.
    pub fn new(datatype: Datatype) -> Self {
        Self(Rc::new(TypeState {
            size: datatype.size(),
            solid: datatype.solid_offset(2),
            committed: Cell::new(false),
            last_op: Cell::new(None),
            last_reduction: Cell::new(Reduction::NONE),
            layout: LayoutRef::new(TypeLayout(datatype.clone())),
            datatype,
            large: Cell::new(false),
            annotations: Annotations::default(),
        }))
    }

    /// A predefined type.
    pub fn predefined(element: Predefined) -> Self {
        let ty = Self::new(Datatype::predefined(element));
        // Of two synonyms, a type is named after the one that the standard lists first.
        ty.annotations().set_name(match element.name() {
            "MPI_LONG_LONG" => "MPI_LONG_LONG_INT",
            "MPI_C_FLOAT_COMPLEX" => "MPI_C_COMPLEX",
            name => name,
        });
        ty.committed()
    }

    /// Makes it usable in communication.
    pub fn commit(&self) {
        self.0.committed.set(true);
    }

    /// The same type, committed.
    #[must_use]
    pub fn committed(self) -> Self {
        self.commit();
        self
    }

    /// Whether it is usable in communication.
    #[inline]
    pub fn is_committed(&self) -> bool {
        self.0.committed.get()
    }

    /// The bytes of one item, at one load less than [`Datatype::size`].
    #[inline(always)]
    pub(super) fn item_len(&self) -> usize {
        self.0.size
    }

    /// The bytes of `count` items, which must be fit for communication.
    #[inline(always)]
    pub(crate) fn bytes_in(&self, count: usize) -> Result<usize> {
        if !self.is_committed() {
            let error = Class::TYPE.error("the datatype is not committed");
            return Err(error.help("call MPI_Type_commit on it first"));
        }
        let len = count.checked_mul(self.0.size).filter(|len| *len as isize >= 0);
        len.ok_or_else(|| too_large(count, self.0.size))
    }

    /// Whether a large-count constructor made it, which changes how it is decoded.
    pub fn is_large(&self) -> bool {
        self.0.large.get()
    }

    /// See [`Type::is_large`].
    pub fn set_large(&self, large: bool) {
        self.0.large.set(large);
    }

    /// Whether both are the same object.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// The type as components see it.
    pub fn layout(&self) -> &LayoutRef {
        &self.0.layout
    }

    /// Where the data start, if any number of items are one run of bytes.
    #[inline(always)]
    pub(crate) fn solid_start(&self) -> Option<isize> {
        self.0.solid
    }

    /// `op` on its elements; `None` if they are of several types.
    #[inline(always)]
    pub(crate) fn reduction(&self, op: Builtin) -> Result<Option<Reduction>> {
        Ok(self.prepare_reduction(op)?.then(|| self.last_reduction()))
    }

    /// Makes `op` the [`Type::last_reduction`], unless its elements are of several types.
    #[inline(always)]
    pub(crate) fn prepare_reduction(&self, op: Builtin) -> Result<bool> {
        Ok(self.is_prepared_for(op) || self.learn_reduction(op)?)
    }

    #[inline(always)]
    pub(crate) fn is_prepared_for(&self, op: Builtin) -> bool {
        self.0.last_op.get() == Some(op)
    }

    /// Apart from its check, because a copy through a `Result` is taken to pieces.
    #[inline(always)]
    pub(crate) fn last_reduction(&self) -> Reduction {
        self.0.last_reduction.get()
    }

    #[inline(never)]
    fn learn_reduction(&self, op: Builtin) -> Result<bool> {
        let Some(element) = self.uniform() else { return Ok(false) };
        self.0.last_reduction.set(predefined_reduction(op, element)?);
        self.0.last_op.set(Some(op));
        Ok(true)
    }

    /// Whether its buffers never need its layout.
    #[inline]
    pub(crate) fn is_solid(&self) -> bool {
        self.0.solid.is_some()
    }

    /// The first `len` bytes of the items at `base`. The type must outlive the result.
    #[inline(always)]
    pub(crate) fn buffer(&self, base: *mut u8, len: usize) -> Buffer {
        match self.0.solid.or_else(|| self.single_item_start(len)) {
            Some(offset) => Buffer::contiguous(base.wrapping_offset(offset), len),
            None => Buffer::with_layout(base, len, &self.0.layout),
        }
    }

    #[cold]
    fn single_item_start(&self, len: usize) -> Option<isize> {
        (len <= self.0.size).then(|| self.solid_offset(1))?
    }
}

impl Annotated for Type {
    const OBJECT_KIND: ObjectKind = ObjectKind::Type;

    fn annotations(&self) -> &Annotations {
        &self.0.annotations
    }
}

impl Deref for Type {
    type Target = Datatype;

    #[inline]
    fn deref(&self) -> &Datatype {
        &self.0.datatype
    }
}
