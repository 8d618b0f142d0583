//! Sessions: process sets, and communicators that have no parent.
//!
//! All of a process's sessions, and its world, share one runtime. They are kept apart by contexts.

use std::fmt;
use std::rc::Rc;

use mortise_abi::{Class, Context};
use mortise_plugin::Result;

use crate::lifecycle::runtime::Runtime;
use crate::objects::{Annotated, Annotations, Comm, Group, Info, ObjectKind};
use crate::operations::constructors::inter::Leaders;
use crate::operations::p2p::SendBuffer;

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

    /// The group of a process set, which belongs to this session.
    pub fn group(&self, runtime: &Runtime, name: &str) -> Result<Group> {
        Ok(runtime.process_set(name)?.in_session(Some(self)))
    }
}

impl Runtime {
    /// The members of one of [`Session::PROCESS_SETS`], whose name may be in any case.
    pub fn process_set(&self, name: &str) -> Result<Group> {
        let [job, own, node] = Session::PROCESS_SETS.map(|known| known.eq_ignore_ascii_case(name));
        if job {
            Ok(self.job_group())
        } else if own {
            Ok(Group::from_peers(vec![self.me()]))
        } else if node {
            Ok(Group::from_peers(self.engine.process.locals.clone()))
        } else {
            Err(Class::ARG
                .error(format!("pset_name is `{name}`, but there is no such process set"))
                .help(format!("there are {}", Session::PROCESS_SETS.join(", "))))
        }
    }

    /// A communicator for `group`. Its members call this with the same `tag`, and in the same order
    /// where group and tag are equal. The first one for several processes joins the job.
    pub fn comm_from_group(&self, group: &Group, tag: &str) -> Result<Comm> {
        self.comm_without_parent(Origin::Intra, group, tag)
    }

    /// Joins two groups. `remote` is asked for only at rank `leader`: the other group and its leader.
    pub fn intercomm_from_groups(
        &self,
        (local, leader): (&Group, i32),
        remote: impl FnOnce() -> Result<(Rc<Group>, i32)>,
        tag: &str,
    ) -> Result<Comm> {
        self.engine.join()?;
        let local = self.comm_without_parent(Origin::OneSide, local, tag)?;
        local.connect_by(local.leader("local_leader", leader)?, || {
            let (remote, leader) = remote()?;
            let other = remote.get(leader as u32).filter(|other| *other != self.me());
            let other = other.ok_or_else(|| {
                Class::RANK.error(format!(
                    "remote_leader is {leader}, but that is no other process of remote_group"
                ))
            })?;
            let mut pair = vec![self.me(), other];
            pair.sort_by_key(|peer| self.engine.process.id_of(*peer));
            let pair = self.comm_without_parent(Origin::Leaders, &Group::from_peers(pair), tag)?;
            let other = 1 - pair.rank() as i32;
            Leaders::new((pair, other), 0)
        })
    }

    fn comm_without_parent(&self, origin: Origin, group: &Group, tag: &str) -> Result<Comm> {
        let engine = &self.engine;
        if group.rank_of(self.me()).is_none() {
            return Err(Class::GROUP.error("the group lacks the calling process"));
        }
        if group.len() > 1 {
            engine.join()?;
        }
        let family = Context::default().derive(origin as u64).derive_named(tag);
        let family = engine.process.label(group, family);
        let count =
            *self.made_from_groups.borrow_mut().entry(family).and_modify(|n| *n += 1).or_default();
        let selector = engine.opened().selector.current(engine)?;
        Comm::new(engine, &selector, family.derive(count), group.clone(), None)
    }
}

/// Why a communicator is made from a group.
#[derive(Clone, Copy)]
enum Origin {
    Intra,
    OneSide,
    Leaders,
}
