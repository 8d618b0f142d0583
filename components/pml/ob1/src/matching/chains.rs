//! A hash table from envelopes to numbers, in which equal keys keep their order.
//!
//! A bucket is a circular list through the entries themselves, so a key takes no memory of its
//! own, and leaves none behind.

use mortise_sdk::pml::Envelope;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Entry {
    key: Envelope,
    previous: u32,
    next: u32,
}

pub struct Chains {
    /// The oldest entry of each bucket. There are a power of two, and more than entries.
    heads: Vec<u32>,
    /// Leaves as many bits of a hash as number a bucket.
    shift: u32,
    entries: Vec<Entry>,
    len: usize,
}

impl Default for Chains {
    fn default() -> Self {
        Self { heads: vec![NONE; 2], shift: 63, entries: Vec::new(), len: 0 }
    }
}

impl Chains {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    fn bucket(&self, key: &Envelope) -> usize {
        let source_and_tag = u64::from(key.source as u32) | u64::from(key.tag as u32) << 32;
        ((key.context.0 ^ source_and_tag).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift)
            as usize
    }

    /// Adds `id`, which is not in the table, as the newest under `key`.
    #[inline(always)]
    pub fn push(&mut self, key: Envelope, id: u32) {
        if id as usize >= self.entries.len() || 2 * self.len >= self.heads.len() {
            self.grow(id);
        }
        self.link(key, id);
        self.len += 1;
    }

    #[inline(always)]
    fn link(&mut self, key: Envelope, id: u32) {
        let bucket = self.bucket(&key);
        let (previous, next) = match self.heads[bucket] {
            NONE => {
                self.heads[bucket] = id;
                (id, id)
            }
            head => {
                let tail = std::mem::replace(&mut self.entries[head as usize].previous, id);
                self.entries[tail as usize].next = id;
                (tail, head)
            }
        };
        self.entries[id as usize] = Entry { key, previous, next };
    }

    #[cold]
    fn grow(&mut self, id: u32) {
        if id as usize >= self.entries.len() {
            self.entries.resize(id as usize + 1, Entry::default());
        }
        if 2 * self.len < self.heads.len() {
            return;
        }
        let doubled = vec![NONE; 2 * self.heads.len()];
        self.shift -= 1;
        for head in std::mem::replace(&mut self.heads, doubled) {
            let mut id = head;
            while id != NONE {
                let Entry { key, next, .. } = self.entries[id as usize];
                self.link(key, id);
                id = if next == head { NONE } else { next };
            }
        }
    }

    /// The oldest under `key`.
    #[inline(always)]
    pub fn first(&self, key: &Envelope) -> Option<u32> {
        let head = self.heads[self.bucket(key)];
        let mut id = head;
        loop {
            let entry = self.entries.get(id as usize)?;
            if entry.key == *key {
                return Some(id);
            } else if entry.next == head {
                return None;
            }
            id = entry.next;
        }
    }

    /// Removes `id`, which is in the table, and returns its key.
    #[inline(always)]
    pub fn remove(&mut self, id: u32) -> Envelope {
        let Entry { key, previous, next } = self.entries[id as usize];
        let bucket = self.bucket(&key);
        if next == id {
            self.heads[bucket] = NONE;
        } else {
            self.entries[previous as usize].next = next;
            self.entries[next as usize].previous = previous;
            if self.heads[bucket] == id {
                self.heads[bucket] = next;
            }
        }
        self.len -= 1;
        key
    }
}
