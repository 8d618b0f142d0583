//! Shares links among flows, by max-min fairness.
//!
//! A flow uses all the links of its route at once, at one rate. Working out the rates touches every
//! flow that is joined to the changed one through shared links. So while there are many, changes are
//! gathered: none waits longer than [`SLACK`] of its flow's duration, and a new flow has an equal share
//! of its busiest link meanwhile.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use slab::Slab;

use super::Time;

const SLACK: f64 = 0.02;

/// With up to this many flows, rates change at once.
const FEW: usize = 32;

#[derive(Default)]
pub(super) struct Link {
    /// Bytes a picosecond, as are all rates here.
    pub capacity: f64,
    /// The bytes of the flows that have started on it.
    pub carried: u64,
    /// Each of its flows, and where it stands in that flow's route.
    flows: Vec<(usize, usize)>,
    /// While rates are worked out: what is left, and for how many flows.
    spare: f64,
    claimants: usize,
    pass: u64,
    /// Only for streams: when its queue will be empty.
    free_at: Time,
}

impl Link {
    /// Queues a segment of a stream. Gives when its first and its last byte leave.
    pub fn pass(&mut self, now: Time, bytes: usize) -> [Time; 2] {
        let start = now.max(self.free_at);
        self.free_at = start.saturating_add((bytes as f64 / self.capacity) as Time);
        self.carried = self.carried.saturating_add(bytes as u64);
        [start, self.free_at]
    }
}

struct Flow<T> {
    /// Each link, and where this flow stands in that link's list.
    route: Vec<(usize, usize)>,
    started: Time,
    /// The bytes that were left at `since`, when it got its `rate`.
    left: f64,
    since: Time,
    rate: f64,
    /// Tells its present entry in `ends` from outdated ones.
    serial: u64,
    /// The last pass that has reached it, if any has, and whether that has yet to give it a rate.
    pass: Option<u64>,
    awaits_rate: bool,
    cargo: T,
}

pub(super) struct Flows<T> {
    pub links: Vec<Link>,
    flows: Slab<Flow<T>>,
    /// Time, serial and flow.
    ends: BinaryHeap<Reverse<(Time, u64, usize)>>,
    serial: u64,
    /// Since the last pass: the flows that have started on a shared link, and the links that flows have left.
    joined: Vec<usize>,
    vacated: Vec<usize>,
    next_pass: Option<Time>,
    pass: u64,
    /// No flow counts as shorter than this, or each small frame would cause a pass.
    shortest: Time,
}

impl<T> Flows<T> {
    pub fn new(shortest: Time) -> Self {
        let (links, flows, ends, serial, joined, vacated, next_pass, pass) = Default::default();
        Self { links, flows, ends, serial, joined, vacated, next_pass, pass, shortest }
    }

    pub fn add_link(&mut self, capacity: f64) -> usize {
        self.links.push(Link { capacity, ..Link::default() });
        self.links.len() - 1
    }

    pub fn start(&mut self, now: Time, route: &[usize], bytes: usize, cargo: T) {
        let (id, mut share, mut is_shared) = (self.flows.vacant_key(), f64::INFINITY, false);
        let join = |(step, &index): (usize, &usize)| {
            let link = &mut self.links[index];
            is_shared |= !link.flows.is_empty();
            link.flows.push((id, step));
            link.carried = link.carried.saturating_add(bytes as u64);
            share = share.min(link.capacity / link.flows.len() as f64);
            (index, link.flows.len() - 1)
        };
        let (route, left) = (route.iter().enumerate().map(join).collect(), bytes as f64);
        let (rate, serial, pass, awaits_rate) = Default::default();
        self.flows.insert(Flow {
            route,
            started: now,
            left,
            since: now,
            rate,
            serial,
            pass,
            awaits_rate,
            cargo,
        });
        self.set_rate(now, id, share);
        if is_shared {
            self.joined.push(id);
            self.ask_for_pass(now, (left / share) as Time);
        }
    }

    /// When [`Flows::advance`] next has something to do.
    pub fn next_time(&mut self) -> Option<Time> {
        self.next_end().into_iter().chain(self.next_pass).min()
    }

    /// Does one thing that is due `now`. If that was the end of a flow, it gives its cargo.
    pub fn advance(&mut self, now: Time) -> Option<T> {
        if self.next_end() != Some(now) {
            self.share_links(now);
            return None;
        }
        let Reverse((_, _, id)) = self.ends.pop()?;
        let Flow { route, started, pass, cargo, .. } = self.flows.remove(id);
        for (index, place) in route {
            let flows = &mut self.links[index].flows;
            flows.swap_remove(place);
            if let Some(&(moved, step)) = flows.get(place) {
                self.flows[moved].route[step].1 = place;
            }
            // A flow that no pass has seen has slowed only newer ones, which await a pass themselves.
            if pass.is_some() && !flows.is_empty() {
                self.vacated.push(index);
                self.ask_for_pass(now, now - started);
            }
        }
        Some(cargo)
    }

    fn next_end(&mut self) -> Option<Time> {
        while let Some(&Reverse((time, serial, id))) = self.ends.peek() {
            if self.flows.get(id).is_some_and(|flow| flow.serial == serial) {
                return Some(time);
            }
            self.ends.pop();
        }
        None
    }

    fn ask_for_pass(&mut self, now: Time, duration: Time) {
        let slack = if self.flows.len() <= FEW { 0.0 } else { SLACK };
        let due = now.saturating_add((duration.max(self.shortest) as f64 * slack) as Time);
        self.next_pass = Some(self.next_pass.map_or(due, |earlier| earlier.min(due)));
    }

    fn set_rate(&mut self, now: Time, id: usize, rate: f64) {
        let flow = &mut self.flows[id];
        if (rate - flow.rate).abs() <= 1e-9 * rate {
            return;
        }
        self.serial += 1;
        flow.left = (flow.left - flow.rate * (now - flow.since) as f64).max(0.0);
        (flow.since, flow.rate, flow.serial) = (now, rate, self.serial);
        self.ends.push(Reverse((now.saturating_add((flow.left / rate) as Time), self.serial, id)));
    }

    /// Progressive filling: the link with the least to give fixes the rates of its flows, and so on.
    fn share_links(&mut self, now: Time) {
        // Positive floats are in the order of their bits.
        let share = |link: &Link| (link.spare / link.claimants as f64).to_bits();
        let affected = self.affected_links().into_iter();
        let mut tightest: BinaryHeap<_> =
            affected.map(|index| Reverse((share(&self.links[index]), index))).collect();
        while let Some(Reverse((earlier, index))) = tightest.pop() {
            let link = &self.links[index];
            if link.claimants == 0 {
                continue;
            } else if share(link) > earlier {
                tightest.push(Reverse((share(link), index)));
                continue;
            }
            let rate = f64::from_bits(earlier);
            for place in 0..link.flows.len() {
                let id = self.links[index].flows[place].0;
                if take(&mut self.flows[id].awaits_rate) {
                    for &(crossed, _) in &self.flows[id].route {
                        let crossed = &mut self.links[crossed];
                        crossed.spare = (crossed.spare - rate).max(0.0);
                        crossed.claimants -= 1;
                    }
                    self.set_rate(now, id, rate);
                }
            }
        }
    }

    /// Starts a pass on the links that the changes since the last one can reach.
    fn affected_links(&mut self) -> Vec<usize> {
        (self.pass, self.next_pass) = (self.pass + 1, None);
        let (mut unvisited, mut affected) = (take(&mut self.vacated), Vec::new());
        let joined = self.joined.drain(..).filter_map(|id| self.flows.get(id)?.route.first());
        unvisited.extend(joined.map(|(index, _)| index));
        while let Some(index) = unvisited.pop() {
            let link = &mut self.links[index];
            if link.pass == self.pass || link.flows.is_empty() {
                continue;
            }
            (link.pass, link.spare, link.claimants) = (self.pass, link.capacity, link.flows.len());
            affected.push(index);
            for &(id, _) in &link.flows {
                let flow = &mut self.flows[id];
                if flow.pass.replace(self.pass) != Some(self.pass) {
                    flow.awaits_rate = true;
                    unvisited.extend(flow.route.iter().map(|(index, _)| index));
                }
            }
        }
        affected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each flow ends, on links that carry a byte a picosecond. A flow is its start, route and bytes.
    fn ends(flows: &[(Time, Vec<usize>, usize)]) -> Vec<Time> {
        let (mut all, mut ends) = (Flows::new(0), vec![0; flows.len()]);
        all.links.resize_with(4, || Link { capacity: 1.0, ..Link::default() });
        let mut starts = flows.iter().enumerate().peekable();
        loop {
            let next = all.next_time();
            match starts.next_if(|(_, flow)| next.is_none_or(|next| flow.0 <= next)) {
                Some((index, (start, route, bytes))) => all.start(*start, route, *bytes, index),
                None => {
                    let Some(now) = next else { return ends };
                    all.advance(now).into_iter().for_each(|index| ends[index] = now);
                }
            }
        }
    }

    #[test]
    fn a_flow_takes_what_a_slower_one_leaves() {
        let flow = |route: &[usize], bytes| (0, route.to_vec(), bytes);
        // Four get a quarter of link 0, so the last has three quarters of link 1 and then all of it.
        let mut flows = vec![flow(&[0], 1000); 3];
        flows.extend([flow(&[0, 1], 1000), flow(&[1], 4000)]);
        assert_eq!(ends(&flows), [4000, 4000, 4000, 4000, 5000]);
        assert_eq!(ends(&[flow(&[0], 3000), (1000, vec![0], 500)]), [3500, 2000]);
    }

    #[test]
    fn gathering_changes_keeps_a_busy_link_within_the_slack() {
        let mut random = fastrand::Rng::with_seed(1);
        let flow = |index: usize| {
            (index as Time * 1000, vec![0, 1 + index % 3], random.usize(50_000..150_000))
        };
        let flows: Vec<_> = (0..500).map(flow).collect();
        let bytes: usize = flows.iter().map(|flow| flow.2).sum();
        let last = ends(&flows).into_iter().max().unwrap();
        assert!((last as f64 / bytes as f64 - 1.0).abs() < SLACK, "{last} for {bytes}");
    }
}
