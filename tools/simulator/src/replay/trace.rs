//! A trace's folder. It is read twice: once to check it and to learn how each request turned out, and
//! then as it is replayed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mortise_plugin::{Error, Result};
use mortise_trace::{Event, Header, Reader};

use super::Script;
use crate::phantom::operation_of;

/// A recorded program.
pub struct Trace {
    folder: PathBuf,
    /// For each rank, by an event's place in its file: the source and tag that a receive with a
    /// wildcard matched, or `None` for a request that came to nothing.
    outcomes: Vec<HashMap<usize, Option<(i32, i32)>>>,
    /// For each rank, how many collectives each of its teams has.
    collectives: Vec<Vec<u64>>,
    /// The context, source and receiver of all messages. A receive that none fits had its message from
    /// another job, or never got one.
    channels: HashSet<(u64, i32, u32)>,
    omitted: BTreeMap<String, u64>,
    calls: u64,
    computed: Duration,
}

impl Trace {
    /// Reads and checks all of it.
    pub fn open(folder: &Path) -> Result<Self> {
        let (outcomes, collectives, channels, omitted, calls, computed) = Default::default();
        let mut this = Self {
            folder: folder.into(),
            outcomes,
            collectives,
            channels,
            omitted,
            calls,
            computed,
        };
        let ranks = this.reader(0)?.header().ranks;
        (0..ranks).try_for_each(|rank| this.survey(Header { rank, ranks }))?;
        Ok(this)
    }

    pub fn ranks(&self) -> usize {
        self.outcomes.len()
    }

    /// The calls that communicate, on all ranks together.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The processor time between them, on all ranks together.
    pub fn computed(&self) -> Duration {
        self.computed
    }

    /// What cannot be replayed and counts as computation, with how often it happened.
    pub fn omitted(&self) -> &BTreeMap<String, u64> {
        &self.omitted
    }

    fn reader(&self, rank: u32) -> Result<Reader<Reopened>> {
        let path = mortise_trace::file(&self.folder, rank);
        Reader::new(Reopened { path, offset: 0 }).map_err(|cause| self.unreadable(rank, cause))
    }

    fn unreadable(&self, rank: u32, cause: io::Error) -> Error {
        let advice = match cause.kind() {
            io::ErrorKind::NotFound if rank == 0 => {
                "name a folder that `mortise record -o` has written"
            }
            io::ErrorKind::NotFound => "copy the files from all the job's hosts into this folder",
            io::ErrorKind::UnexpectedEof => {
                "every rank must reach MPI_Finalize, with room on its disk; record again"
            }
            _ => "copy the file again, or record again",
        };
        let path = mortise_trace::file(&self.folder, rank);
        Error::other(format!("cannot read {}", path.display())).because(cause).help(advice)
    }

    fn survey(&mut self, expected: Header) -> Result<()> {
        let (rank, reader) = (expected.rank, self.reader(expected.rank)?);
        if reader.header() != expected {
            let Header { rank: own, ranks } = reader.header();
            let cause =
                format!("it is of rank {own} of {ranks}, and the trace has {}", expected.ranks);
            return Err(self.unreadable(rank, io::Error::other(cause)));
        }
        let (mut outcomes, mut started, mut contexts) =
            (HashMap::new(), HashMap::new(), Vec::new());
        let mut collectives = Vec::new();
        for (place, event) in reader.enumerate() {
            match event.map_err(|cause| self.unreadable(rank, cause))? {
                Event::Context(context) => contexts.push(context),
                Event::Call { computed, .. } => {
                    self.calls += 1;
                    self.computed += Duration::from_nanos(computed);
                }
                Event::End { computed } => self.computed += Duration::from_nanos(computed),
                Event::Send { request, envelope, to, .. } => {
                    started.insert(request, place);
                    self.channels.insert((
                        contexts[envelope.context as usize],
                        envelope.source,
                        to,
                    ));
                }
                Event::Receive { request, envelope } => {
                    started.insert(request, place);
                    outcomes
                        .extend((envelope.source.min(envelope.tag) < 0).then_some((place, None)));
                }
                Event::Matched { request, source, tag } => {
                    outcomes
                        .extend(started.get(&request).map(|start| (*start, Some((source, tag)))));
                }
                Event::Cancelled { request } => {
                    outcomes.extend(started.get(&request).map(|start| (*start, None)));
                }
                Event::Team(_) => collectives.push(0),
                Event::Collective { team, call, .. } => {
                    collectives[team as usize] += 1;
                    operation_of(&call)
                        .map_err(|it| self.unreadable(rank, io::Error::other(it.summary())))?;
                }
                Event::Omitted { what, count } => {
                    let total = self.omitted.entry(what).or_default();
                    *total = total.saturating_add(count);
                }
                Event::Function(_) | Event::Probe(_) | Event::Wait { .. } => {}
            }
        }
        self.outcomes.push(outcomes);
        self.collectives.push(collectives);
        Ok(())
    }

    pub(crate) fn script(&self, rank: usize) -> Result<Script<'_>> {
        let (outcomes, rank) = (&self.outcomes[rank], rank as u32);
        // The requests that were left out, whose waits must not go to an earlier one that was freed.
        let (mut contexts, mut skipped) = (Vec::new(), HashSet::new());
        let mut amend = move |place, mut event| {
            let outcome = outcomes.get(&place).copied();
            let is_sent = |envelope: &mortise_trace::Envelope| {
                self.channels.contains(&(
                    contexts[envelope.context as usize],
                    envelope.source,
                    rank,
                ))
            };
            let (request, happened) = match &mut event {
                Event::Send { request, .. } => (*request, outcome != Some(None)),
                Event::Receive { request, envelope } => {
                    if let Some(Some(matched)) = outcome {
                        (envelope.source, envelope.tag) = matched;
                    }
                    (*request, outcome != Some(None) && is_sent(envelope))
                }
                Event::Probe(envelope) => return is_sent(envelope).then_some(event),
                Event::Wait { request } => return (!skipped.remove(request)).then_some(event),
                Event::Context(context) => {
                    contexts.push(*context);
                    return Some(event);
                }
                _ => return Some(event),
            };
            let _was_known =
                if happened { skipped.remove(&request) } else { skipped.insert(request) };
            happened.then_some(event)
        };
        let events = self.reader(rank)?.enumerate().filter_map(move |(place, event)| match event {
            Ok(event) => amend(place, event).map(Ok),
            Err(cause) => Some(Err(self.unreadable(rank, cause))),
        });
        Ok(Script { events: Box::new(events), collectives: &self.collectives[rank as usize] })
    }
}

/// A file that is open only during a read, since a trace may have more ranks than a process has descriptors.
struct Reopened {
    path: PathBuf,
    offset: u64,
}

impl Read for Reopened {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = File::open(&self.path)?.read_at(bytes, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}
