//! Times calls that may overlap, as a thousand posted receives do.
//!
//! Each moment is charged to one call: the last to begin of those under way. So a rank's charges add
//! up to no more than its run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_sdk::Host;

pub struct Clock {
    host: Host,
    /// The nanoseconds charged to each call under way, in the order of their starts.
    open: RefCell<BTreeMap<u64, u64>>,
    started: Cell<u64>,
    charged_until: Cell<u64>,
}

/// A call that is under way, until this is dropped.
pub struct Timer {
    clock: Rc<Clock>,
    number: u64,
    pub start: u64,
}

impl Clock {
    pub fn new(host: &Host) -> Rc<Self> {
        let (open, started, charged_until) = Default::default();
        Rc::new(Self { host: host.clone(), open, started, charged_until })
    }

    pub fn start(self: &Rc<Self>) -> Timer {
        let (start, number) = (self.charge(), self.started.replace(self.started.get() + 1));
        self.open.borrow_mut().insert(number, 0);
        Timer { clock: self.clone(), number, start }
    }

    /// Charges the time up to now, and gives that.
    fn charge(&self) -> u64 {
        let now = self.host.now();
        let elapsed = now - self.charged_until.replace(now);
        if let Some(mut latest) = self.open.borrow_mut().last_entry() {
            *latest.get_mut() += elapsed;
        }
        now
    }
}

impl Timer {
    /// The nanoseconds since the start, and how many of them were charged to this call.
    pub fn stop(self) -> (u64, u64) {
        let took = self.clock.charge() - self.start;
        let charged = self.clock.open.borrow()[&self.number];
        (took, charged)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.clock.open.borrow_mut().remove(&self.number);
    }
}
