//! Times each collective algorithm, by wrapping the components that have them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_sdk::addon::{Addon, Opened};
use mortise_sdk::coll::{self, Around, Coll, Inner};
use mortise_sdk::{ByteSize, Host, Params, Result, component};

component! {
    /// Counts and times the calls of each collective algorithm.
    addon, "template", priority = 50, open = open
}

#[derive(Params)]
struct TallyParams {
    /// Smaller collectives are not counted.
    min_size: ByteSize,
}

#[derive(Clone)]
struct Tally {
    host: Host,
    min_size: usize,
    /// The calls and nanoseconds of each algorithm.
    totals: Rc<RefCell<BTreeMap<String, (u64, u64)>>>,
}

fn open(host: &Host, params: TallyParams) -> Result<Tally> {
    Ok(Tally { host: host.clone(), min_size: params.min_size.0, totals: Rc::default() })
}

impl Addon for Tally {
    // Other frameworks are wrapped likewise, with traits such as `btl::BtlWrapper`.
    fn wrap(&self, component: Opened) -> Opened {
        let timer = Timer { tally: self.clone(), component: component.name().to_owned() };
        component.wrap::<coll::Framework>(|inner| coll::wrap(inner, timer))
    }

    fn report(&self) -> Result<Vec<u8>> {
        let (totals, me) = (self.totals.borrow(), self.host.me());
        let line = |(name, &(calls, nanoseconds)): (&String, &(u64, u64))| {
            format!("{me}: {calls} of {name} in {:.3} ms\n", nanoseconds as f64 / 1e6)
        };
        Ok(totals.iter().map(line).collect::<String>().into_bytes())
    }

    fn conclude(&self, reports: Vec<Vec<u8>>) -> Result<String> {
        Ok(String::from_utf8_lossy(&reports.concat()).into_owned())
    }
}

struct Timer {
    tally: Tally,
    component: String,
}

impl Around for Timer {
    async fn run<'a>(&'a self, cx: Coll<'a>, inner: Inner<'a>) -> Result<()> {
        let Tally { host, min_size, totals } = &self.tally;
        let (algorithm, start) = (inner.algorithm(), host.now());
        inner.run().await?;
        if cx.shape()?.bytes >= *min_size {
            let name = format!("{} {}:{algorithm}", cx.call().operation, self.component);
            let mut totals = totals.borrow_mut();
            let (calls, nanoseconds) = totals.entry(name).or_default();
            (*calls, *nanoseconds) = (*calls + 1, *nanoseconds + host.now() - start);
        }
        Ok(())
    }
}
