//! The totals of all ranks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, io};

use mortise_sdk::ByteSize;

use crate::activity::{Activity, Traffic};
use crate::ledger::{Log, Tally};

/// Pairs of ranks that are shown for each kind of traffic.
const BUSIEST: usize = 12;

#[derive(Default)]
pub struct Summary {
    ranks: u64,
    /// The sum of their runs.
    nanos: u64,
    calls: BTreeMap<(Activity, u64), Tally>,
    traffic: BTreeMap<Traffic, BTreeMap<(u32, u32), Tally>>,
}

impl Summary {
    pub fn of(logs: &[Log]) -> Self {
        let mut all = Self { ranks: logs.len() as u64, ..Self::default() };
        for log in logs {
            all.nanos += log.nanos;
            for (key, tally) in &log.calls {
                all.calls.entry(*key).or_default().add(*tally);
            }
            for (&(kind, from, to), tally) in &log.traffic {
                all.traffic.entry(kind).or_default().entry((from, to)).or_default().add(*tally);
            }
        }
        all
    }

    pub fn write_traffic(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(["kind", "from", "to", "transfers", "bytes"])?;
        for (kind, pairs) in &self.traffic {
            for ((from, to), Tally { count, bytes, .. }) in pairs {
                csv.serialize((kind.name(), from, to, count, bytes))?;
            }
        }
        csv.flush()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = Duration::from_nanos(self.nanos / self.ranks);
        writeln!(f, "monitor: calls of {} ranks in {run:.1?}", self.ranks)?;
        row(f, "", [&"up to", &"calls", &"bytes", &"time/rank", &"mean", &"longest"])?;
        for (&(activity, size), &Tally { count, bytes, time, latency, longest }) in &self.calls {
            let [time, mean, longest] = [time / self.ranks, latency / count, longest]
                .map(|time| format!("{:.1?}", Duration::from_nanos(time)));
            row(
                f,
                activity.name(),
                [&ByteSize(size as usize), &count, &bytes, &time, &mean, &longest],
            )?;
        }
        for (kind, pairs) in &self.traffic {
            writeln!(f, "monitor: {} traffic", kind.name())?;
            row(f, "", [&"transfers", &"bytes"])?;
            let mut pairs = Vec::from_iter(pairs);
            pairs.sort_by_key(|(_, tally)| Reverse(tally.bytes));
            let (busiest, others) = pairs.split_at(BUSIEST.min(pairs.len()));
            for ((from, to), tally) in busiest {
                row(f, &format!("{from} -> {to}"), [&tally.count, &tally.bytes])?;
            }
            if !others.is_empty() {
                let mut rest = Tally::default();
                others.iter().for_each(|(_, tally)| rest.add(**tally));
                row(f, &format!("{} more", others.len()), [&rest.count, &rest.bytes])?;
            }
        }
        Ok(())
    }
}

fn row<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    cells: [&dyn fmt::Display; N],
) -> fmt::Result {
    write!(f, "  {label:<20}")?;
    cells.iter().try_for_each(|cell| write!(f, " {cell:>11}"))?;
    writeln!(f)
}
