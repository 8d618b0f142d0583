//! What a program attaches to an object: a name, attributes and an error handler.

use std::cell::RefCell;
use std::fmt;

use crate::attr::Attributes;
use crate::errhandler::ErrorHandler;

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
