//! Tells waiting for a late rank from transfer.
//!
//! A rank that is idle in a call may be waiting for a late rank, or for data that is on its way. But
//! the last party to an operation waits for nobody. So of all times that P parties took for like
//! operations, the shortest P-th show how long the transfer lasts, without any shared clock.

use std::collections::{BTreeMap, BTreeSet};

use mortise_launcher::RankProfile;
use mortise_link::profile::{Operation, Subject, Tally};

/// The nanoseconds that an operation takes when nobody is late, by its kind and its size class.
pub struct TransferTimes(BTreeMap<(Operation, u8), f64>);

/// The times of like operations on all ranks.
#[derive(Default)]
struct Pool {
    times: Vec<Tally>,
    ranks: BTreeSet<usize>,
    /// Receives less sends.
    unpaired: i64,
}

/// Both ends of a message are alike.
fn kind(operation: &Operation, size_class: u8) -> (Operation, u8) {
    let mut operation = operation.clone();
    if let Operation::Message { is_receive, .. } = &mut operation {
        *is_receive = false;
    }
    (operation, size_class)
}

impl TransferTimes {
    pub fn of(profiles: &[RankProfile]) -> Self {
        let mut pools = BTreeMap::<_, Pool>::new();
        for RankProfile { rank, profile, .. } in profiles {
            for (_, subject, tally) in profile.rows.iter().filter(|row| row.2.count > 0) {
                let Subject::Ended { operation, size_class, .. } = subject else { continue };
                let pool = pools.entry(kind(operation, *size_class)).or_default();
                pool.times.push(*tally);
                pool.ranks.insert(*rank);
                if let Operation::Message { is_receive, .. } = operation {
                    pool.unpaired += tally.count as i64 * if *is_receive { 1 } else { -1 };
                }
            }
        }
        let time = |(kind, pool): ((Operation, u8), Pool)| {
            let nanos = pool.transfer_time(&kind.0);
            (kind, nanos)
        };
        Self(pools.into_iter().map(time).collect())
    }

    /// How much of the time of these operations was transfer.
    pub fn within(&self, operation: &Operation, size_class: u8, tally: &Tally) -> u64 {
        let each = self.0.get(&kind(operation, size_class)).unwrap_or(&0.0);
        tally.nanos.min((each * tally.count as f64) as u64)
    }
}

impl Pool {
    /// Zero if the last party may be missing.
    fn transfer_time(mut self, operation: &Operation) -> f64 {
        let parties = match operation {
            Operation::Collective(call) if self.ranks.len() < call.ranks as usize => return 0.0,
            Operation::Collective(call) => call.ranks.max(1),
            Operation::Message { .. } => 2,
        };
        // A send that leaves at once is not recorded.
        self.times.push(Tally { count: self.unpaired.unsigned_abs(), ..Tally::default() });
        let mean = |tally: &Tally| tally.nanos as f64 / tally.count.max(1) as f64;
        self.times.sort_by(|a, b| mean(a).total_cmp(&mean(b)));
        let wanted = self.times.iter().map(|it| it.count as f64).sum::<f64>() / f64::from(parties);
        let (mut left, mut nanos) = (wanted, 0.0);
        for tally in &self.times {
            let taken = left.min(tally.count as f64);
            (left, nanos) = (left - taken, nanos + taken * mean(tally));
        }
        nanos / wanted
    }
}

#[cfg(test)]
mod tests {
    use mortise_link::profile::{Collective, Profile};

    use super::*;

    /// The transfer time for `(rank, operation, count, nanoseconds of each)`.
    fn transfer_time(rows: &[(usize, &Operation, u64, u64)]) -> u64 {
        let profile = |&(rank, operation, count, each): &(usize, &Operation, u64, u64)| {
            let subject = Subject::Ended { site: 0, operation: operation.clone(), size_class: 9 };
            let rows = vec![(1, subject, Tally { count, nanos: count * each, ..Tally::default() })];
            RankProfile {
                rank,
                node: String::new(),
                profile: Profile { rows, ..Profile::default() },
            }
        };
        let times = TransferTimes::of(&rows.iter().map(profile).collect::<Vec<_>>());
        times.within(rows[0].1, 9, &Tally { count: 1, nanos: u64::MAX, ..Tally::default() })
    }

    #[test]
    fn the_last_to_arrive_shows_the_transfer_whoever_that_is() {
        let (operation, algorithm) = Default::default();
        let sum = &Operation::Collective(Collective {
            operation,
            ranks: 2,
            algorithm,
            is_internal: false,
        });
        assert_eq!(transfer_time(&[(0, sum, 10, 9000), (1, sum, 10, 40)]), 40);
        let in_turns = [(0, sum, 5, 9000), (0, sum, 5, 30), (1, sum, 5, 9000), (1, sum, 5, 50)];
        assert_eq!(transfer_time(&in_turns), 40);
        assert_eq!(transfer_time(&[(0, sum, 10, 9000), (1, sum, 10, 9000)]), 9000);
        assert_eq!(transfer_time(&[(0, sum, 10, 9000)]), 0);
    }

    #[test]
    fn a_wait_for_a_send_that_left_at_once_is_no_transfer() {
        let [send, receive] =
            &[false, true].map(|is_receive| Operation::Message { is_receive, is_on_node: true });
        assert_eq!(transfer_time(&[(0, receive, 10, 9000), (1, send, 10, 70)]), 70);
        assert_eq!(transfer_time(&[(0, receive, 10, 9000)]), 0);
    }
}
