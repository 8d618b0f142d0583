//! A map of byte strings that keeps its keys in the order in which they came.
//!
//! Removing a key and finding the nth both take logarithmic time. With `indexmap`, removing is linear
//! or changes the order.

use std::collections::HashMap;

#[derive(Clone, Debug, Default)]
pub(crate) struct OrderedMap {
    slot_of: HashMap<Vec<u8>, usize>,
    /// A removed entry leaves a gap, until gaps are the majority.
    slots: Vec<Option<(Vec<u8>, Vec<u8>)>>,
    /// A Fenwick tree: element `i` counts the entries in the slots from `i & (i + 1)` to `i`.
    counts: Vec<usize>,
}

impl OrderedMap {
    pub fn len(&self) -> usize {
        self.slot_of.len()
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.slots[*self.slot_of.get(key)?].as_ref().map(|(_, value)| &value[..])
    }

    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        let end = self.slots.len();
        let slot = *self.slot_of.entry(key.into()).or_insert(end);
        if slot == end {
            let below = (0..end.trailing_ones()).map(|bit| self.counts[end - (1 << bit)]);
            self.counts.push(1 + below.sum::<usize>());
            self.slots.push(None);
        }
        self.slots[slot] = Some((key.into(), value.into()));
    }

    /// Says whether `key` was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let Some(mut slot) = self.slot_of.remove(key) else { return false };
        self.slots[slot] = None;
        while let Some(count) = self.counts.get_mut(slot) {
            *count -= 1;
            slot |= slot + 1;
        }
        if self.slots.len() > 2 * self.len() {
            std::mem::take(self).iter().for_each(|(key, value)| self.insert(key, value));
        }
        true
    }

    pub fn nth_key(&self, mut n: usize) -> Option<&[u8]> {
        let mut slot = 0;
        for step in (0..=self.counts.len().checked_ilog2()?).rev().map(|bit| 1 << bit) {
            if let Some(&count) = self.counts.get(slot + step - 1).filter(|count| **count <= n) {
                (slot, n) = (slot + step, n - count);
            }
        }
        self.slots.get(slot)?.as_ref().map(|(key, _)| &key[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.slots.iter().flatten().map(|(key, value)| (&key[..], &value[..]))
    }
}

impl PartialEq for OrderedMap {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for OrderedMap {}
