//! The types of object that have handles.

use std::cell::Cell;
use std::ops::Deref;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_runtime::attr::Keyval;
use mortise_runtime::errhandler::ErrorHandler;
use mortise_runtime::file::File;
use mortise_runtime::window::Window;
use mortise_runtime::{Annotated, Comm, Group, Info, Message, Op, Session, Type};
use parking_lot::Mutex;

use crate::calls::attribute::{HasAttributes, PredefinedValue};
use crate::constants::*;
use crate::handles::{Handles, Kind, Object};
use crate::{Class, Process};

pub type SharedInfo = Arc<Mutex<Info>>;

/// A message that has been probed and not yet received; empty for `MPI_MESSAGE_NO_PROC`.
pub type Matched = Rc<Cell<Option<Message>>>;

macro_rules! objects {
    ($($tag:literal $object:ty: $table:ident, $null:ident, $class:ident, $noun:literal, $identity:expr;)*) => {$(
        impl Object for $object {
            const KIND: Kind = Kind {
                tag: $tag,
                null: $null,
                class: Class::$class,
                noun: $noun,
                any_thread: matches!($null, MPI_INFO_NULL | MPI_ERRHANDLER_NULL),
            };

            fn handles(mpi: &Process) -> &Handles<Self> {
                &mpi.$table
            }

            fn identity(&self) -> usize {
                $identity(self)
            }
        }
    )*};
}

objects! {
    1 Comm: comms, MPI_COMM_NULL, COMM, "a communicator", annotated;
    2 Type: types, MPI_DATATYPE_NULL, TYPE, "a datatype", annotated;
    3 Op: ops, MPI_OP_NULL, OP, "an operation", operation;
    4 Rc<Group>: groups, MPI_GROUP_NULL, GROUP, "a group", counted;
    5 SharedInfo: infos, MPI_INFO_NULL, INFO, "an info object", counted;
    6 ErrorHandler: handlers, MPI_ERRHANDLER_NULL, ERRHANDLER, "an error handler", handler;
    7 Rc<Keyval>: keyvals, MPI_KEYVAL_INVALID, KEYVAL, "an attribute key", counted;
    8 Matched: messages, MPI_MESSAGE_NULL, REQUEST, "a message", counted;
    9 Window: windows, MPI_WIN_NULL, WIN, "a window", annotated;
    10 File: files, MPI_FILE_NULL, FILE, "a file", annotated;
    11 Session: sessions, MPI_SESSION_NULL, SESSION, "a session", annotated;
}

pub(crate) fn annotated(object: &impl Annotated) -> usize {
    ptr::from_ref(object.annotations()).addr()
}

fn counted(object: &impl Deref) -> usize {
    ptr::from_ref(&**object).addr()
}

fn operation(op: &Op) -> usize {
    match op {
        Op::Builtin(builtin) => builtin.index() as usize,
        Op::User { function, .. } => counted(function),
    }
}

fn handler(handler: &ErrorHandler) -> usize {
    match handler {
        ErrorHandler::Fatal => 0,
        ErrorHandler::Abort => 1,
        ErrorHandler::Return => 2,
        ErrorHandler::User(user) => counted(user),
    }
}

impl HasAttributes for Type {}

impl HasAttributes for Comm {
    fn predefined(&self, mpi: &Process, key: i32) -> Option<PredefinedValue> {
        if key != MPI_LASTUSEDCODE {
            return mpi.instance().attribute(key).map(PredefinedValue::int);
        }
        let code = mpi.refresh_last_used_code();
        Some(PredefinedValue {
            in_c: code.as_ptr().expose_provenance(),
            in_fortran: code.load(Relaxed) as usize,
        })
    }
}
