//! Sessions.
//!
//! All of a process's sessions, and its world, share one runtime. They are kept apart by contexts.

use std::fmt;
use std::rc::Rc;

use super::send_buffer::SendBuffer;
use super::{Annotated, Annotations, Info, ObjectKind};

/// A session. Clones are the same object.
#[derive(Clone)]
pub struct Session(Rc<State>);

struct State {
    info: Info,
    send_buffer: SendBuffer,
    annotations: Annotations,
}

impl Annotated for Session {
    const OBJECT_KIND: ObjectKind = ObjectKind::Session;

    fn annotations(&self) -> &Annotations {
        &self.0.annotations
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Session")
    }
}

impl Session {
    /// The names of the process sets: the job, this process, and the job's ranks on its node.
    pub const PROCESS_SETS: [&str; 3] = ["mpi://WORLD", "mpi://SELF", "mortise://NODE"];

    /// A session with the hints that are in force.
    pub fn new(info: Info) -> Self {
        let (send_buffer, annotations) = Default::default();
        Self(Rc::new(State { info, send_buffer, annotations }))
    }

    /// The hints that are in force.
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// The buffer of buffered sends on those of its communicators that have none of their own.
    pub fn send_buffer(&self) -> &SendBuffer {
        &self.0.send_buffer
    }
}
