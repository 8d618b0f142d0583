//! Attributes: words that a program caches on an object, under keys that it made.
//!
//! A callback may call MPI again, on the same object, so none runs while a list is borrowed. It
//! releases the lock itself, around the program's code.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use mortise_abi::Class;
use mortise_plugin::{Error, Result};

use crate::objects::errhandler::ErrorHandler;

/// A cached value. C sees an integer that Fortran has cached as a pointer to it.
#[derive(Clone)]
pub enum Word {
    Address(usize),
    /// An `INTEGER`.
    Short(Rc<i32>),
    /// An `INTEGER(MPI_ADDRESS_KIND)`.
    Long(Rc<isize>),
}

/// What a callback is told.
#[derive(Clone)]
pub struct Attribute {
    /// The number by which the program knows the object.
    pub owner: i32,
    /// The number by which it knows the key.
    pub key: i32,
    pub value: Word,
}

/// Gives the value for a duplicate of the object, if it is to have one.
pub type CopyFn = Box<dyn Fn(Attribute) -> Result<Option<Word>>>;
pub type DeleteFn = Box<dyn Fn(Attribute) -> Result<()>>;

/// A key. It lives until it is dropped and no attribute uses it.
pub struct Keyval {
    pub kind: ObjectKind,
    pub copy: CopyFn,
    pub delete: DeleteFn,
}

#[derive(Clone)]
struct Entry {
    keyval: Rc<Keyval>,
    key: i32,
    value: Word,
}

impl Entry {
    fn on(&self, owner: i32) -> Attribute {
        Attribute { owner, key: self.key, value: self.value.clone() }
    }
}

/// The attributes of one object, oldest first.
#[derive(Default)]
pub struct Attributes(RefCell<List>);

#[derive(Default)]
struct List {
    /// Each with its age.
    by_key: BTreeMap<i32, (u64, Entry)>,
    by_age: BTreeMap<u64, i32>,
}

impl List {
    fn push(&mut self, entry: Entry) {
        self.remove(entry.key);
        let age = self.by_age.last_key_value().map_or(0, |(newest, _)| newest + 1);
        self.by_age.insert(age, entry.key);
        self.by_key.insert(entry.key, (age, entry));
    }

    fn remove(&mut self, key: i32) {
        if let Some((age, _)) = self.by_key.remove(&key) {
            self.by_age.remove(&age);
        }
    }
}

impl Attributes {
    #[inline]
    pub fn get(&self, key: i32) -> Option<Word> {
        self.0.borrow().by_key.get(&key).map(|(_, entry)| entry.value.clone())
    }

    /// Caches a value, after deleting the one that it replaces.
    pub fn set(&self, keyval: &Rc<Keyval>, attribute: Attribute) -> Result<()> {
        let Attribute { owner, key, value } = attribute;
        self.delete(owner, key)?;
        self.0.borrow_mut().push(Entry { keyval: keyval.clone(), key, value });
        Ok(())
    }

    /// Deletes an attribute, if there is one. It stays if its callback fails.
    pub fn delete(&self, owner: i32, key: i32) -> Result<()> {
        let Some(entry) = self.entry(key) else { return Ok(()) };
        (entry.keyval.delete)(entry.on(owner))?;
        self.0.borrow_mut().remove(key);
        Ok(())
    }

    /// Deletes them all, newest first, including any that a callback adds.
    pub fn clear(&self, owner: i32) -> Result<()> {
        let newest = || self.0.borrow().by_age.last_key_value().map(|(_, key)| *key);
        while let Some(key) = newest() {
            self.delete(owner, key)?;
        }
        Ok(())
    }

    /// Gives `duplicate` what the copy callbacks say, and stops at the first that fails.
    pub fn copy_to(&self, owner: i32, duplicate: &Attributes) -> Result<()> {
        let entries: Vec<_> =
            self.0.borrow().by_age.values().flat_map(|key| self.entry(*key)).collect();
        for entry in entries {
            if let Some(value) = (entry.keyval.copy)(entry.on(owner))? {
                duplicate.0.borrow_mut().push(Entry { value, ..entry });
            }
        }
        Ok(())
    }

    /// The keyval of an attribute that is set, even if the program has freed it.
    pub fn keyval(&self, key: i32) -> Option<Rc<Keyval>> {
        self.entry(key).map(|entry| entry.keyval)
    }

    fn entry(&self, key: i32) -> Option<Entry> {
        self.0.borrow().by_key.get(&key).map(|(_, entry)| entry.clone())
    }
}

impl Keyval {
    /// Refuses a key that was made for another kind of object.
    pub fn check(&self, kind: ObjectKind) -> Result<()> {
        if self.kind == kind {
            return Ok(());
        }
        let message = format!("keyval was made for a {}, not for a {kind}", self.kind);
        Err(Error::new(Class::KEYVAL, message))
    }
}

/// The kinds of object that keyvals and error handlers are made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Comm,
    Type,
    Window,
    File,
    Session,
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Comm => "communicator",
            Self::Type => "datatype",
            Self::Window => "window",
            Self::File => "file",
            Self::Session => "session",
        })
    }
}

/// An object that holds [`Annotations`].
pub trait Annotated {
    const OBJECT_KIND: ObjectKind;

    fn annotations(&self) -> &Annotations;
}

#[derive(Default)]
pub struct Annotations {
    pub attributes: Attributes,
    name: RefCell<Vec<u8>>,
    handler: RefCell<Option<ErrorHandler>>,
}

impl Annotations {
    /// For messages.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.name.borrow()).into_owned()
    }

    /// As it was set.
    pub fn name_bytes(&self) -> Vec<u8> {
        self.name.borrow().clone()
    }

    /// Spaces at the end of a name do not count.
    pub fn set_name(&self, name: &(impl AsRef<[u8]> + ?Sized)) {
        let name = name.as_ref();
        let spaces = name.iter().rev().take_while(|byte| **byte == b' ').count();
        self.name.replace(name[..name.len() - spaces].into());
    }

    /// `None` until one is set.
    pub fn handler(&self) -> Option<ErrorHandler> {
        self.handler.borrow().clone()
    }

    pub fn set_handler(&self, handler: Option<ErrorHandler>) {
        self.handler.replace(handler);
    }
}
