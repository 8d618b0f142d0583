//! Counts the messages of the algorithms, and follows the chains that they form.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use mortise_abi::pml::Envelope;
use mortise_abi::{Kernel, Peer};
use mortise_runtime::local::Witness;

use crate::{Machine, Outcome, Traffic, phantom};

pub(crate) struct MessageCounter {
    nodes: Vec<u32>,
    has_payloads: bool,
    counts: RefCell<Counts>,
}

struct Counts {
    figures: Outcome,
    /// For each rank, the longest chain that has reached it.
    depths: Vec<usize>,
    /// The chains that end in messages not yet received, by receiver and envelope.
    under_way: HashMap<(Peer, Envelope), VecDeque<usize>>,
}

impl Counts {
    fn new(ranks: usize) -> Self {
        let nothing = vec![Traffic::default(); ranks];
        let figures = Outcome { sent: nothing.clone(), received: nothing, ..Outcome::default() };
        Self { figures, depths: vec![0; ranks], under_way: HashMap::new() }
    }
}

impl MessageCounter {
    pub fn new(Machine { nodes, has_payloads, .. }: &Machine) -> Self {
        Self {
            nodes: nodes.clone(),
            has_payloads: *has_payloads,
            counts: Counts::new(nodes.len()).into(),
        }
    }

    /// The figures since the last call, and the receiver of any message that nobody took.
    pub fn close(&self) -> (Outcome, Option<Peer>) {
        let counts = self.counts.replace(Counts::new(self.nodes.len()));
        (counts.figures, counts.under_way.into_keys().map(|(to, _)| to).min())
    }
}

impl Witness for MessageCounter {
    fn sent(&self, from: Peer, to: Peer, envelope: &Envelope, bytes: usize) {
        let Counts { figures, depths, under_way } = &mut *self.counts.borrow_mut();
        let depth = depths[from.index()] + usize::from(from != to);
        under_way.entry((to, *envelope)).or_default().push_back(depth);
        if from == to {
            return;
        }
        figures.rounds = figures.rounds.max(depth);
        let apart = from.index().abs_diff(to.index());
        figures.distance += apart.min(self.nodes.len() - apart);
        let path = match self.nodes[from.index()] == self.nodes[to.index()] {
            true => &mut figures.inside,
            false => &mut figures.between,
        };
        for sum in [path, &mut figures.sent[from.index()], &mut figures.received[to.index()]] {
            *sum = *sum + Traffic { messages: 1, bytes };
        }
    }

    fn received(&self, at: Peer, envelope: &Envelope) {
        let Counts { depths, under_way, .. } = &mut *self.counts.borrow_mut();
        let Some(queue) = under_way.get_mut(&(at, *envelope)) else { return };
        depths[at.index()] = depths[at.index()].max(queue.pop_front().unwrap_or(0));
        if queue.is_empty() {
            under_way.remove(&(at, *envelope));
        }
    }

    fn kernel(&self, item: usize) -> Option<Kernel> {
        phantom::kernel(item).filter(|_| !self.has_payloads)
    }

    fn takes_reduction(&self, bytes: usize) -> bool {
        if !self.has_payloads {
            phantom::count_reduction(bytes);
        }
        !self.has_payloads
    }
}
