//! Counts of the algorithms that really ran.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_abi::coll::Operation;

use super::Reason;

/// How often one algorithm ran for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    pub operation: Operation,
    pub component: String,
    pub algorithm: String,
    pub reason: Reason,
    /// It ran as a step of another collective.
    pub nested: bool,
    pub calls: u64,
    /// The least and the most of [`CallShape::bytes`](super::CallShape::bytes).
    pub bytes: (usize, usize),
    /// Sizes that it was chosen for: the first from each half of each power of two.
    pub sizes: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Counts {
    calls: Cell<u64>,
    least: Cell<usize>,
    most: Cell<usize>,
    sizes: RefCell<Vec<usize>>,
}

impl Counts {
    /// Notes the size of a new decision. Decisions are remembered, so calls do not pay for this.
    pub fn chosen_for(&self, bytes: usize) {
        let dropped_bits = bytes.checked_ilog2().unwrap_or(0).saturating_sub(1);
        let mut sizes = self.sizes.borrow_mut();
        if sizes.iter().all(|known| known >> dropped_bits != bytes >> dropped_bits) {
            sizes.push(bytes);
        }
    }

    #[inline]
    pub fn add(&self, bytes: usize) {
        self.calls.update(|calls| calls + 1);
        self.least.update(|least| least.min(bytes));
        self.most.update(|most| most.max(bytes));
    }
}

type Key = (bool, Operation, String, String, Reason);

#[derive(Default)]
pub(crate) struct UsageTable(RefCell<BTreeMap<Key, ByLabel>>);

/// By the label of the pin that took the calls; zero for none.
type ByLabel = BTreeMap<u64, Rc<Counts>>;

impl UsageTable {
    /// The counts of `(nested, operation, component, algorithm, reason)`.
    pub fn counts(&self, key: Key, label: u64) -> Rc<Counts> {
        let none = || Counts {
            calls: 0.into(),
            least: usize::MAX.into(),
            most: 0.into(),
            sizes: RefCell::default(),
        };
        let mut all = self.0.borrow_mut();
        all.entry(key).or_default().entry(label).or_insert_with(|| Rc::new(none())).clone()
    }

    pub fn pinned_calls(&self, label: u64) -> u64 {
        self.0.borrow().values().filter_map(|it| Some(it.get(&label)?.calls.get())).sum()
    }

    pub fn usage(&self) -> Vec<Usage> {
        let of = |(key, by_label): (&Key, &ByLabel)| {
            let used = || by_label.values().filter(|counts| counts.calls.get() > 0);
            let (nested, operation, component, algorithm, reason) = key.clone();
            let least = used().map(|counts| counts.least.get()).min()?;
            let bytes = (least, used().map(|counts| counts.most.get()).max()?);
            let calls = used().map(|counts| counts.calls.get()).sum();
            let sizes = used().flat_map(|counts| counts.sizes.borrow().clone()).collect();
            Some(Usage { operation, component, algorithm, reason, nested, calls, bytes, sizes })
        };
        self.0.borrow().iter().filter_map(of).collect()
    }
}
