//! Collective calls: from a program's arguments to a running algorithm.

pub(crate) mod arguments;
mod describe;

use std::rc::Rc;

use mortise_abi::Context;
pub use mortise_abi::coll::{
    CallShape, Form, Knobs, Level, Neighbor, Operation, Root, TeamShape, Tuning,
};
use mortise_plugin::{Error, Result};

pub use self::arguments::{Arg, Collective, Role};
use crate::objects::Comm;
use crate::progress::mismatch::Series;
use crate::progress::request::{Kind, Record, Request, Restart};
use crate::progress::selection::SelectionKey;
pub use crate::progress::selection::tally::Usage;
pub use crate::progress::selection::{Decision, Reason};
use crate::progress::task::Task;
use crate::progress::task::agreed_size::AgreedSize;
use crate::progress::task::collective::{run, shape_of, task_for};
use crate::progress::team::Team;

impl Comm {
    /// Runs a collective to its end.
    #[inline(always)]
    pub fn collective(&self, collective: &Collective<'_>) -> Result<()> {
        match self.begin_collective(collective, Form::Blocking)? {
            Some(record) => self.engine().wait_out_of_line(record).result().map(drop),
            None => Ok(()),
        }
    }

    /// Starts a collective.
    #[inline(always)]
    pub fn icollective(&self, collective: &Collective<'_>) -> Result<Request> {
        Ok(self
            .begin_collective(collective, Form::Nonblocking)?
            .map_or(Request::DONE, Record::handle))
    }

    /// Starts the blocking form, for a [`local`](crate::local) job, whose ranks must not wait. The
    /// rank makes no other call until the request has ended.
    pub fn begin_as_blocking(&self, collective: &Collective<'_>) -> Result<Request> {
        Ok(self.begin_collective(collective, Form::Blocking)?.map_or(Request::DONE, Record::handle))
    }

    /// Inlined, so that the arguments go straight into the descriptor.
    #[inline(always)]
    fn begin_collective(&self, collective: &Collective<'_>, form: Form) -> Result<Option<&Record>> {
        let task = self.next_task(form);
        if let Err(error) = collective.describe(&task, form) {
            return Err(self.give_up(task, error));
        }
        let operation = collective.operation;
        let key = SelectionKey::new(shape_of(task.team(), task.call(), operation, form, true));
        task.team().note_length(key.shape.bytes);
        let request = move |team: &Team| self.add_collective(operation, team);
        if task.team().needs_agreed_size(operation) {
            let team = task.team().clone();
            return team.agreed_size(operation).run(task, self.engine(), key, request);
        }
        run(task, self.engine(), key, "", request)
    }

    #[inline(never)]
    fn add_collective(&self, operation: Operation, team: &Team) -> Result<&Record> {
        self.add_request(Kind::Collective { operation, call: team.last_call() })
    }

    #[inline(always)]
    fn next_task(&self, form: Form) -> Task {
        let team = self.team_for(form);
        Task::begin(&team, team.next_call())
    }

    #[cold]
    fn give_up(&self, task: Task, error: Error) -> Error {
        task.retire(self.engine()).unwrap_or(error)
    }

    /// A persistent collective.
    #[inline(never)]
    pub fn collective_init(&self, collective: &Collective<'_>) -> Result<Request> {
        let context = self.team().next_call();
        let team = self.team().for_request(context);
        let starts = self.engine().mismatches.new_series(context);
        let size = team.needs_agreed_size(collective.operation).then(AgreedSize::default);
        let holder = Task::begin(&team, context);
        if let Err(error) = collective.describe(&holder, Form::Persistent) {
            return Err(self.give_up(holder, error));
        }
        let shape = shape_of(&team, holder.call(), collective.operation, Form::Persistent, false);
        let plan = Plan { holder: Some(holder), team, context, starts, size, shape };
        let kind = Kind::Collective { operation: collective.operation, call: plan.starts.last() };
        self.add_persistent(kind, plan)
    }
}

/// A persistent collective between its starts.
struct Plan {
    /// A task that never runs, and only holds the call and what that points to.
    holder: Option<Task>,
    team: Team,
    context: Context,
    starts: Rc<Series>,
    shape: CallShape,
    /// Its own, since ranks may start persistent calls in different orders.
    size: Option<AgreedSize>,
}

impl Plan {
    fn holder(&self) -> &Task {
        self.holder.as_ref().expect("it is taken only by `drop`")
    }
}

impl Restart for Plan {
    fn start(&self, record: &Record) -> Result<()> {
        let (team, call) = (&self.team, self.holder().call());
        let task = task_for(team, self.context.derive(self.starts.begin()), call);
        record.kind.set(Kind::Collective { operation: call.operation, call: self.starts.last() });
        if team.has_chooser {
            self.starts.note_length(self.shape.bytes);
        }
        let key = SelectionKey::new(self.shape);
        let started = match &self.size {
            Some(size) => size.run(task, &team.engine, key, |_| Ok(record)),
            None => run(task, &team.engine, key, "", |_| Ok(record)),
        };
        match started {
            Ok(Some(_)) => {}
            ended => team.engine.complete(record, &Request::EMPTY_STATUS, ended.err()),
        }
        Ok(())
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        if let Some(holder) = self.holder.take() {
            holder.retire(&self.team.engine);
        }
    }
}
