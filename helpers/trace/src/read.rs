//! Reads a file, and checks it as it goes.

use std::io::{Error, ErrorKind, Read, Result};

use serde::de::DeserializeOwned;

use crate::{
    Collective, Envelope, Event, Header, MAGIC, MAX_BYTES, MAX_RANKS, Root, Side, Team, VERSION,
};

/// The most processor time in a file: 100 days.
const MAX_COMPUTED: u64 = 100 * 86_400 * 1_000_000_000;

/// The events of one rank's file. Every number in one names something that exists, and is within
/// the format's limits. It ends after [`Event::End`] or an error.
pub struct Reader<R> {
    blocks: Blocks<R>,
    header: Header,
    events: u64,
    functions: u32,
    contexts: u32,
    /// For each team, how many ranks its calls can name.
    teams: Vec<u64>,
    computed: u64,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Result<Self> {
        let mut blocks = Blocks { input, values: Vec::new(), used: 0, offset: 0 };
        if blocks.take(MAGIC.len())? != MAGIC {
            return Err(invalid("it is not a trace of Mortise's"));
        }
        let version = blocks.number()?;
        if version != VERSION {
            let newest = format!("this Mortise reads version {VERSION}");
            return Err(invalid(format!("its format has version {version}, and {newest}")));
        }
        let header: Header = blocks.value()?;
        let Header { rank, ranks } = header;
        if rank >= ranks || ranks > MAX_RANKS {
            return Err(invalid(format!(
                "it is of rank {rank} of {ranks}; the limit is {MAX_RANKS}"
            )));
        }
        let (events, functions, contexts, teams, computed, has_ended) = Default::default();
        Ok(Self { blocks, header, events, functions, contexts, teams, computed, has_ended })
    }

    pub fn header(&self) -> Header {
        self.header
    }

    fn event(&mut self) -> Result<Event> {
        let event = self.blocks.value()?;
        self.events += 1;
        if !self.admit(&event) {
            let fault = "names what does not exist, or is too large";
            return Err(invalid(format!("it is damaged: event {} {fault}", self.events)));
        }
        if matches!(event, Event::End { .. }) && !self.blocks.is_at_end()? {
            return Err(invalid("it is damaged: something follows its end"));
        }
        Ok(event)
    }

    /// Notes what an event defines, and says whether it is valid.
    fn admit(&mut self, event: &Event) -> bool {
        let is_known = |envelope: &Envelope| envelope.context < self.contexts;
        let is_exact = |envelope: &Envelope| envelope.source >= 0 && envelope.tag >= 0;
        match event {
            Event::Function(_) => self.functions += 1,
            Event::Context(_) => self.contexts += 1,
            Event::Team(team) => return self.admit_team(team),
            Event::Call { function, computed } => {
                return *function < self.functions && self.admit_time(*computed);
            }
            Event::End { computed } => return self.admit_time(*computed),
            Event::Send { envelope, to, bytes, .. } => {
                let fits = *to < self.header.ranks && *bytes <= MAX_BYTES;
                return fits && is_known(envelope) && is_exact(envelope);
            }
            Event::Receive { envelope, .. } => return is_known(envelope),
            Event::Probe(envelope) => return is_known(envelope) && is_exact(envelope),
            Event::Matched { source, tag, .. } => return *source >= 0 && *tag >= 0,
            Event::Collective { team, call, .. } => {
                return self.teams.get(*team as usize).is_some_and(|ranks| is_valid(call, *ranks));
            }
            Event::Cancelled { .. } | Event::Wait { .. } | Event::Omitted { .. } => {}
        }
        true
    }

    fn admit_time(&mut self, computed: u64) -> bool {
        self.computed = self.computed.saturating_add(computed);
        self.computed <= MAX_COMPUTED
    }

    fn admit_team(&mut self, Team { local, remote, .. }: &Team) -> bool {
        let Header { rank, ranks } = self.header;
        if local.count() + remote.count() > ranks.into() {
            return false;
        }
        self.teams.push(if remote.count() > 0 { remote.count() } else { local.count() });
        let mut members: Vec<_> = local.iter().chain(remote.iter()).collect();
        members.sort_unstable();
        members.push(ranks);
        members.is_sorted_by(|one, next| one < next) && local.iter().any(|member| member == rank)
    }
}

fn is_valid(call: &Collective, ranks: u64) -> bool {
    let is_whole = |bytes: &u64| *bytes <= MAX_BYTES && bytes.is_multiple_of(call.item);
    let fits = |side: &Side| match side {
        Side::Absent => true,
        Side::Equal(bytes) => is_whole(bytes),
        Side::Listed(blocks) => blocks.len() <= MAX_RANKS as usize && blocks.iter().all(is_whole),
    };
    let mut edges = call.sources.iter().chain(&call.destinations);
    (1..=MAX_BYTES).contains(&call.item)
        && fits(&call.send)
        && fits(&call.receive)
        && edges.all(|(rank, _)| i64::from(*rank) < ranks as i64)
        && !matches!(call.root, Root::Rank(root) if u64::from(root) >= ranks)
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Result<Event>> {
        let event = (!self.has_ended).then(|| self.event())?;
        self.has_ended = matches!(event, Ok(Event::End { .. }) | Err(_));
        Some(event)
    }
}

struct Blocks<R> {
    input: R,
    /// The current block, and how much of it has been decoded.
    values: Vec<u8>,
    used: usize,
    offset: usize,
}

impl<R: Read> Blocks<R> {
    /// Memory grows with the bytes that are there, whatever a damaged length says.
    fn take(&mut self, len: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len.min(1 << 16));
        self.offset += self.input.by_ref().take(len as u64).read_to_end(&mut bytes)?;
        if bytes.len() < len {
            let text = format!("it is cut short after {} bytes", self.offset);
            return Err(Error::new(ErrorKind::UnexpectedEof, text));
        }
        Ok(bytes)
    }

    fn number(&mut self) -> Result<u32> {
        Ok(self.take(4)?.first_chunk().copied().map_or(0, u32::from_le_bytes))
    }

    fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        let damaged = |end| invalid(format!("it is damaged in the block that ends at byte {end}"));
        if self.used == self.values.len() {
            let (len, checksum) = (self.number()?, self.number()?);
            (self.values, self.used) = (self.take(len as usize)?, 0);
            if crc32fast::hash(&self.values) != checksum {
                return Err(damaged(self.offset));
            }
        }
        let decoded = postcard::take_from_bytes(&self.values[self.used..]);
        let (value, rest) = decoded.map_err(|_| damaged(self.offset))?;
        self.used = self.values.len() - rest.len();
        Ok(value)
    }

    fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.used == self.values.len() && self.input.read(&mut [0])? == 0)
    }
}

fn invalid(text: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidData, text.into())
}
