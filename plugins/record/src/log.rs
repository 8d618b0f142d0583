//! One rank's trace while it is written.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::mem::take;
use std::thread::{self, ThreadId};
use std::time::Duration;

use mortise_sdk::pml::{self, Receipt};
use mortise_sdk::{Context, RequestId};
use mortise_trace::{Collective, Envelope, Event, Team, Writer};

use crate::calls::{Kind, Thread, clock_cost, processor_time};

/// In the trace, sends and receives have the even requests, and collectives the odd ones.
pub fn number_of(request: RequestId) -> u32 {
    2 * request.0
}

pub struct Log {
    /// `None` after the end, and after the first error.
    writer: Option<Writer<File>>,
    failure: Option<io::Error>,
    polling_gap: u64,
    clock_cost: u64,
    threads: HashMap<ThreadId, Thread>,
    functions: HashMap<String, u32>,
    kinds: Vec<Kind>,
    contexts: HashMap<Context, u32>,
    teams: u32,
    /// The sends and receives that the program has not finished, and whether each has a wildcard.
    transfers: HashMap<RequestId, bool>,
    /// Likewise its collectives, and the requests that they have given back.
    collectives: HashMap<Context, u32>,
    free_requests: Vec<u32>,
    omitted: BTreeMap<String, u64>,
}

impl Log {
    pub fn new(writer: Writer<File>, polling_gap: Duration) -> Self {
        let (threads, functions, kinds, contexts) = Default::default();
        let (transfers, collectives, free_requests, omitted) = Default::default();
        Self {
            writer: Some(writer),
            failure: None,
            polling_gap: polling_gap.as_nanos() as u64,
            clock_cost: clock_cost(),
            teams: 0,
            threads,
            functions,
            kinds,
            contexts,
            transfers,
            collectives,
            free_requests,
            omitted,
        }
    }

    fn write(&mut self, event: &Event) {
        if let Some(Err(error)) = self.writer.as_mut().map(|writer| writer.write(event)) {
            (self.writer, self.failure) = (None, Some(error));
        }
    }

    fn thread(&mut self) -> &mut Thread {
        let new = || Thread { since: processor_time(), ..Thread::default() };
        self.threads.entry(thread::current().id()).or_insert_with(new)
    }

    pub fn enter(&mut self, function: &str) {
        let (now, clock_cost) = (processor_time(), self.clock_cost);
        let number = self.functions.get(function).copied().unwrap_or_else(|| self.define(function));
        if self.kinds[number as usize] == Kind::Omitted {
            self.omit(function);
        }
        let thread = self.thread();
        thread.depth += 1;
        if thread.depth == 1 {
            thread.computed += now.saturating_sub(thread.since + clock_cost);
            (thread.since, thread.unwritten) = (now, Some(number));
        }
    }

    fn define(&mut self, function: &str) -> u32 {
        let number = self.kinds.len() as u32;
        self.kinds.push(Kind::of(function));
        self.functions.insert(function.into(), number);
        self.write(&Event::Function(function.into()));
        number
    }

    pub fn leave(&mut self) {
        let (gap, thread) = (self.polling_gap, self.thread());
        thread.depth = thread.depth.saturating_sub(1);
        if thread.depth > 0 {
            return;
        }
        let only_waits = thread.is_polling && thread.computed < gap;
        match thread.unwritten.map(|function| self.kinds[function as usize]) {
            Some(Kind::Local | Kind::Omitted) => return self.thread().unwritten = None,
            Some(Kind::Polls) if only_waits => self.thread().computed = 0,
            Some(Kind::Polls) => {
                self.write_call();
                self.thread().is_polling = true;
            }
            None => {}
        }
        let thread = self.thread();
        (thread.unwritten, thread.since) = (None, processor_time());
    }

    fn write_call(&mut self) {
        let thread = self.thread();
        thread.is_polling = false;
        if let Some(function) = thread.unwritten.take() {
            let computed = take(&mut thread.computed);
            self.write(&Event::Call { function, computed });
        }
    }

    /// Writes something that the current call does.
    pub fn act(&mut self, event: &Event) {
        self.write_call();
        self.write(event);
    }

    pub fn omit(&mut self, what: &str) {
        match self.omitted.get_mut(what) {
            Some(count) => *count += 1,
            None => drop(self.omitted.insert(what.into(), 1)),
        }
    }

    pub fn envelope(
        &mut self,
        &pml::Envelope { context, source, tag }: &pml::Envelope,
    ) -> Envelope {
        let fresh = self.contexts.len() as u32;
        let number = *self.contexts.entry(context).or_insert(fresh);
        if number == fresh {
            self.write(&Event::Context(context.0));
        }
        Envelope { context: number, source, tag }
    }

    pub fn define_team(&mut self, team: Team) -> u32 {
        self.write(&Event::Team(team));
        self.teams += 1;
        self.teams - 1
    }

    pub fn start_transfer(&mut self, request: RequestId, event: &Event) {
        let has_wildcard = matches!(event, Event::Receive { envelope, .. } if envelope.source.min(envelope.tag) < 0);
        self.transfers.insert(request, has_wildcard);
        self.act(event);
    }

    /// The library has a request for its own ends, whose number the program may have had and freed.
    pub fn ignore_transfer(&mut self, request: RequestId) {
        self.transfers.remove(&request);
    }

    pub fn transfer_ended(&mut self, request: RequestId, receipt: &Receipt) {
        let Some(&has_wildcard) = self.transfers.get(&request) else { return };
        let (request, Receipt { source, tag, cancelled, .. }) = (number_of(request), *receipt);
        if cancelled {
            self.write(&Event::Cancelled { request });
        } else if has_wildcard {
            self.write(&Event::Matched { request, source, tag });
        }
    }

    pub fn transfer_finished(&mut self, request: RequestId) {
        if self.transfers.remove(&request).is_some() {
            self.act(&Event::Wait { request: number_of(request) });
        }
    }

    pub fn start_collective(&mut self, context: Context, team: u32, call: Collective) {
        let request = self.free_requests.pop().unwrap_or(2 * self.collectives.len() as u32 + 1);
        self.collectives.insert(context, request);
        self.act(&Event::Collective { request, team, call });
    }

    pub fn collective_finished(&mut self, context: Context) {
        if let Some(request) = self.collectives.remove(&context) {
            self.free_requests.push(request);
            self.act(&Event::Wait { request });
        }
    }

    /// Completes the file, or gives the error that has stopped it.
    pub fn end(&mut self) -> io::Result<()> {
        if self.threads.len() > 1 {
            let what = "further threads that call MPI, whose calls and computation replay in turn";
            self.omitted.insert(what.into(), self.threads.len() as u64 - 1);
        }
        for (what, count) in take(&mut self.omitted) {
            self.write(&Event::Omitted { what, count });
        }
        let computed = self.thread().computed;
        self.write(&Event::End { computed });
        self.writer = None;
        self.failure.take().map_or(Ok(()), Err)
    }
}
