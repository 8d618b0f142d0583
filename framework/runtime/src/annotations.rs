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
    name: RefCell<String>,
    handler: RefCell<Option<ErrorHandler>>,
}

impl Annotations {
    pub fn name(&self) -> String {
        self.name.borrow().clone()
    }

    /// Spaces at the end of a name do not count.
    pub fn set_name(&self, name: &str) {
        self.name.replace(name.trim_end_matches(' ').to_owned());
    }

    /// `None` until one is set.
    pub fn handler(&self) -> Option<ErrorHandler> {
        self.handler.borrow().clone()
    }

    pub fn set_handler(&self, handler: Option<ErrorHandler>) {
        self.handler.replace(handler);
    }
}
