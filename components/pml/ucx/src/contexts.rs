//! The open contexts: the block of streams that each has here, and where it begins at each peer.

#![forbid(unsafe_code)]

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;

use mortise_sdk::pml::Envelope;
use mortise_sdk::{Class, Context, Peer, PeerMap, Result};

use crate::tags::{self, Block, Pattern};

/// The base of a context's block at a peer. It is empty until that peer has answered.
pub type RemoteBase = Rc<OnceCell<u32>>;

struct Open {
    block: Block,
    /// `None` if every peer is known to have the same block.
    remote: Option<PeerMap<RemoteBase>>,
}

/// What a message needs before it can leave.
pub enum Addressing {
    Known(u64),
    /// The peer has been asked for the base.
    Asked(RemoteBase),
    /// It must be asked now, for a block of so many streams.
    Unknown(RemoteBase, u32),
}

pub struct Contexts {
    open: HashMap<Context, Open, BuildHasherDefault<Unchanged>>,
    streams: Streams,
    world: Block,
    me: Peer,
    /// The last look-ups of open contexts, which the next message is likely to repeat.
    last_send: Option<(Context, Peer, u32)>,
    last_receive: Option<(Context, Block)>,
}

impl Contexts {
    pub fn new(me: Peer, job_size: u32) -> Self {
        let world = Block { base: 0, len: job_size.next_power_of_two() };
        Self {
            open: HashMap::default(),
            streams: Streams::new(world.end(), tags::STREAMS),
            world,
            me,
            last_send: None,
            last_receive: None,
        }
    }

    pub fn open_world(&mut self, context: Context) {
        self.open.insert(context, Open { block: self.world, remote: None });
        self.streams.taken.insert(self.world.base, (self.world, context));
    }

    /// The block of `context`, which is opened if it is not. Says too whether it is new, and may have
    /// messages of a closed context in it.
    pub fn open(&mut self, context: Context, ranks: u32) -> Result<(Block, bool)> {
        if let Some(open) = self.open.get(&context) {
            return Ok((open.block, false));
        }
        let block = self.streams.take(ranks, context).ok_or_else(|| {
            Class::OTHER
                .error("pml/ucx has no tags left for another communicator or window")
                .because(format!(
                    "the {} that are alive have billions of ranks in all",
                    self.open.len()
                ))
                .help("free some, or use `--mca pml ob1`")
        })?;
        self.open.insert(context, Open { block, remote: Some(PeerMap::default()) });
        Ok((block, true))
    }

    /// Where any process puts the block of `context`, unless another is in the way.
    pub fn usual_base(&self, context: Context, ranks: u32) -> u32 {
        self.streams.usual_base(context, ranks.next_power_of_two()) as u32
    }

    pub fn confirm(&mut self, context: Context) {
        if let Some(open) = self.open.get_mut(&context) {
            open.remote = None;
        }
    }

    pub fn close(&mut self, context: Context) {
        (self.last_send, self.last_receive) = (None, None);
        if let Some(open) = self.open.remove(&context) {
            self.streams.taken.remove(&open.block.base);
        }
    }

    /// The tag of a message to `to`, if no more need be asked.
    #[inline(always)]
    pub fn tag(&mut self, to: Peer, envelope: &Envelope) -> Option<u64> {
        match self.last_send {
            Some((context, peer, base)) if (context, peer) == (envelope.context, to) => {
                Some(tags::in_block(base, envelope))
            }
            _ => self.look_up_tag(to, envelope),
        }
    }

    #[inline(never)]
    fn look_up_tag(&mut self, to: Peer, envelope: &Envelope) -> Option<u64> {
        let base = match self.open.get_mut(&envelope.context) {
            None => return Some(tags::derived(envelope)),
            Some(Open { remote: None, block }) => block.base,
            Some(Open { remote: Some(bases), .. }) => *bases.get_mut(to)?.get()?,
        };
        self.last_send = Some((envelope.context, to, base));
        Some(tags::in_block(base, envelope))
    }

    pub fn address(&mut self, to: Peer, envelope: &Envelope) -> Addressing {
        if let Some(tag) = self.tag(to, envelope) {
            return Addressing::Known(tag);
        }
        let Some(Open { block, remote: Some(bases) }) = self.open.get_mut(&envelope.context) else {
            unreachable!("the tags of other contexts are always known");
        };
        if to == self.me {
            bases.insert(to, Rc::new(block.base.into()));
            return Addressing::Known(tags::in_block(block.base, envelope));
        }
        match bases.get_mut(to) {
            Some(base) => Addressing::Asked(base.clone()),
            None => Addressing::Unknown(bases.insert(to, Rc::default()).clone(), block.len),
        }
    }

    #[inline(always)]
    pub fn pattern(&mut self, envelope: &Envelope) -> Result<Pattern> {
        let block = match self.last_receive {
            Some((context, block)) if context == envelope.context => Some(block),
            _ => self.look_up_block(envelope.context),
        };
        match block {
            Some(block) => Ok(block.pattern(envelope)),
            None if envelope.source | envelope.tag >= 0 => {
                Ok(Pattern::exactly(tags::derived(envelope)))
            }
            None => Err(wildcard_without_notice()),
        }
    }

    #[inline(never)]
    fn look_up_block(&mut self, context: Context) -> Option<Block> {
        let block = self.open.get(&context)?.block;
        self.last_receive = Some((context, block));
        Some(block)
    }

    /// The envelope of a message in a block, unless its context is closed.
    pub fn envelope_of(&self, tag: u64) -> Option<Envelope> {
        let stream = tags::stream_of(tag);
        let (_, &(block, context)) = self.streams.taken.range(..=stream).next_back()?;
        let any = Envelope { context, source: Envelope::ANY_SOURCE, tag: Envelope::ANY_TAG };
        let (source, own) = tags::source_and_tag(&any, block.base, tag);
        block.whole().matches(tag).then_some(Envelope { context, source, tag: own })
    }
}

#[cold]
fn wildcard_without_notice() -> mortise_sdk::Error {
    Class::INTERN.error("pml/ucx was given a wildcard in a context that is not open")
}

/// Hands out blocks by their contexts, which are hashes. So processes mostly agree without a word, and a
/// block is seldom used again.
struct Streams {
    taken: BTreeMap<u32, (Block, Context)>,
    first: u64,
    end: u64,
}

impl Streams {
    fn new(first: u64, end: u64) -> Self {
        Self { taken: BTreeMap::new(), first, end }
    }

    fn usual_base(&self, context: Context, len: u32) -> u64 {
        (context.0 % self.end) & !(u64::from(len) - 1)
    }

    fn take(&mut self, ranks: u32, context: Context) -> Option<Block> {
        let len = ranks.checked_next_power_of_two()?;
        let usual = self.usual_base(context, len).max(self.first);
        let block = self.free_from(usual, len).or_else(|| self.free_from(self.first, len))?;
        self.taken.insert(block.base, (block, context));
        Some(block)
    }

    fn free_from(&self, mut start: u64, len: u32) -> Option<Block> {
        loop {
            let block = Block { base: start.next_multiple_of(len.into()).try_into().ok()?, len };
            if block.end() > self.end {
                return None;
            }
            match self.taken.range(..=block.base + (len - 1)).next_back() {
                Some((_, (other, _))) if other.end() > block.base.into() => start = other.end(),
                _ => return Some(block),
            }
        }
    }
}

/// A context is a hash already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    #[inline(always)]
    fn write_u64(&mut self, bits: u64) {
        self.0 = bits;
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("a context is one word");
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_never_overlap_however_crowded_the_streams_are() {
        let (mut streams, mut alive, mut refusals) = (Streams::new(4, 256), Vec::<Block>::new(), 0);
        for step in 0..20_000 {
            let random = Context(1).derive(step).0 as usize;
            if random % 5 < 2 && !alive.is_empty() {
                streams.taken.remove(&alive.swap_remove((random >> 8) % alive.len()).base);
                continue;
            }
            let ranks = 1 + (random >> 16) as u32 % 20;
            let len = ranks.next_power_of_two();
            let is_free = |new: Block| {
                let is_apart =
                    |old: &Block| old.end() <= new.base.into() || new.end() <= old.base.into();
                new.base >= 4 && new.end() <= 256 && alive.iter().all(is_apart)
            };
            match streams.take(ranks, Context(step)) {
                Some(block) => {
                    assert!(block.len == len && block.base % len == 0 && is_free(block));
                    alive.push(block);
                }
                None => {
                    assert!(
                        !(0..256).step_by(len as usize).any(|base| is_free(Block { base, len }))
                    );
                    refusals += 1;
                }
            }
        }
        assert!(refusals > 0);
    }

    #[test]
    fn the_last_stream_is_used_and_then_the_first_again() {
        let mut streams = Streams::new(1 << 30, tags::STREAMS);
        let mut take = || streams.take(1 << 30, Context(2 << 30)).map(|block| block.base >> 30);
        assert_eq!([take(), take(), take(), take()], [Some(2), Some(3), Some(1), None]);
        streams.taken.remove(&(1 << 30));
        assert_eq!(streams.take(1, Context(0)), Some(Block { base: 1 << 30, len: 1 }));
    }
}
