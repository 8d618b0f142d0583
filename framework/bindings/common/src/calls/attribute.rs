//! Attributes and their keys, on any kind of object.

use std::cell::Cell;
use std::rc::Rc;

use mortise_runtime::attr::{Attribute, Keyval, Word};
use mortise_runtime::{Annotated, ObjectKind};

use crate::constants::{MPI_KEYVAL_INVALID, Set};
use crate::handles::Object;
use crate::kind::{CopyFunction, DeleteFunction};
use crate::value::{Shown, bad};
use crate::{Abi, Class, Language, Maybe, Process, Result, Value};

/// An object on which attributes can be cached.
pub trait HasAttributes: Object + Annotated {
    /// The value of one of the standard's own keys.
    fn predefined(&self, _mpi: &Process, _key: i32) -> Option<PredefinedValue> {
        None
    }
}

/// A predefined attribute. Except for `MPI_WIN_BASE`, Fortran is given a number and C its address.
pub struct PredefinedValue {
    pub(crate) in_c: usize,
    pub(crate) in_fortran: usize,
}

impl PredefinedValue {
    pub(crate) fn int(number: &Cell<i32>) -> Self {
        Self { in_c: number.as_ptr().expose_provenance(), in_fortran: number.get() as usize }
    }
}

impl Language {
    /// A value that this language has given.
    pub(crate) fn cache(self, value: usize) -> Word {
        match self {
            Self::C => Word::Address(value),
            Self::Fortran => Word::Long(Rc::new(value as isize)),
            Self::OldFortran => Word::Short(Rc::new(value as i32)),
        }
    }

    /// A cached value as this language sees it.
    pub(crate) fn view(self, word: &Word) -> usize {
        let number = match (word, self) {
            (Word::Address(address), _) => *address,
            (Word::Short(number), Self::C) => Rc::as_ptr(number).expose_provenance(),
            (Word::Long(number), Self::C) => Rc::as_ptr(number).expose_provenance(),
            (Word::Short(number), _) => **number as usize,
            (Word::Long(number), _) => **number as usize,
        };
        if self == Self::OldFortran { number as i32 as usize } else { number }
    }
}

pub fn create_keyval(
    _: &Process,
    copy: CopyFunction,
    delete: DeleteFunction,
    state: usize,
) -> Result<Rc<Keyval>> {
    Ok(Rc::new(Keyval { kind: copy.kind(), copy: copy.bind(state), delete: delete.bind(state) }))
}

pub fn comm_free_keyval(mpi: &Process, key: Value) -> Result<i32> {
    free_keyval(mpi, key, ObjectKind::Comm)
}

pub fn type_free_keyval(mpi: &Process, key: Value) -> Result<i32> {
    free_keyval(mpi, key, ObjectKind::Type)
}

pub fn win_free_keyval(mpi: &Process, key: Value) -> Result<i32> {
    free_keyval(mpi, key, ObjectKind::Window)
}

fn free_keyval(mpi: &Process, key: Value, kind: ObjectKind) -> Result<i32> {
    let keyval = mpi.keyvals.get(changeable(key)?)?;
    keyval.check(kind)?;
    mpi.keyvals.release(&keyval);
    Ok(MPI_KEYVAL_INVALID)
}

fn is_predefined(key: Value) -> bool {
    !key.is(MPI_KEYVAL_INVALID) && Set::Keyval.contains(key.number)
}

fn changeable(key: Value) -> Result<Value> {
    if is_predefined(key) {
        let shown = Shown(Set::Keyval, key.number);
        return Err(bad(Class::KEYVAL, key.name, shown, "a predefined key is read-only"));
    }
    Ok(key)
}

/// A key that the program has freed still serves the attributes that were set with it.
fn keyval<T: HasAttributes>(mpi: &Process, object: &T, key: Value) -> Result<Rc<Keyval>> {
    let in_use = object.annotations().attributes.keyval(changeable(key)?.number as i32);
    let keyval = in_use.map_or_else(|| mpi.keyvals.get(key), Ok)?;
    keyval.check(T::OBJECT_KIND)?;
    Ok(keyval)
}

pub fn set<T: HasAttributes>(
    mpi: &Process,
    object: T,
    key: Value,
    value: usize,
    abi: &Abi,
) -> Result<()> {
    let keyval = keyval(mpi, &object, key)?;
    let value = abi.language.cache(value);
    let attribute = Attribute { owner: mpi.handle_or_null(&object), key: key.number as i32, value };
    object.annotations().attributes.set(&keyval, attribute)
}

#[inline(always)]
pub fn get<T: HasAttributes>(
    mpi: &Process,
    object: T,
    key: Value,
    abi: &Abi,
) -> Result<(Maybe<usize>, bool)> {
    // A key was checked when its attribute was set.
    let value = match object.annotations().attributes.get(key.number as i32) {
        Some(word) => Some(abi.language.view(&word)),
        None => get_unset(mpi, &object, key, abi)?,
    };
    Ok((Maybe(value), value.is_some()))
}

#[inline(never)]
fn get_unset<T: HasAttributes>(
    mpi: &Process,
    object: &T,
    key: Value,
    abi: &Abi,
) -> Result<Option<usize>> {
    if is_predefined(key) || abi.dialect.fault_tolerance_key.is_some_and(|it| key.is(it)) {
        let value = object.predefined(mpi, key.number as i32);
        return Ok(value.map(|value| if abi.is_fortran() { value.in_fortran } else { value.in_c }));
    }
    keyval(mpi, object, key).map(|_| None)
}

pub fn delete<T: HasAttributes>(mpi: &Process, object: T, key: Value) -> Result<()> {
    keyval(mpi, &object, key)?;
    object.annotations().attributes.delete(mpi.handle_or_null(&object), key.number as i32)
}

/// Deletes all the attributes of an object that is being freed.
pub(crate) fn clear<T: HasAttributes>(mpi: &Process, object: &T) -> Result<()> {
    object.annotations().attributes.clear(mpi.handle_or_null(object))
}

/// Runs the copy callbacks for a duplicate. If one fails, the copies made so far are deleted.
pub(crate) fn copy<T: HasAttributes>(mpi: &Process, old: &T, new: &T) -> Result<()> {
    let copies = &new.annotations().attributes;
    let copied = old.annotations().attributes.copy_to(mpi.handle_or_null(old), copies);
    if copied.is_err() {
        // The copy's failure is the one to report.
        let _ = mpi.lend(new, |handle| copies.clear(handle));
    }
    copied
}
