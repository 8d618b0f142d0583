//! How much of a round of bulk data each link gets, so that all finish together.
//!
//! Nothing is known of a link beforehand. The receiver times each stripe, and moves the weights
//! halfway towards the rates that it saw. Rounds start short, so that a slow link costs little. They
//! overlap, and each allows for what the links still hold, so a wrong weight leaves no link idle.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const FIRST_ROUND: usize = 256 << 10;
const LONGEST_ROUND: usize = 4 << 20;
/// A shorter stripe saves less time than it costs.
const MIN_STRIPE: usize = 16 << 10;
/// A link that is too slow for a stripe is timed again after this multiple of the delay it caused.
const REST: u32 = 100;

#[derive(Default)]
pub struct Shares {
    /// By link; `None` until that is open.
    links: Vec<Option<Share>>,
    round_len: usize,
    /// Those that have not been learnt from, oldest first, and how many came before them.
    rounds: VecDeque<Round>,
    past_rounds: u64,
}

#[derive(Clone, Copy)]
struct Share {
    weight: f64,
    /// Bytes of its stripes that have not arrived.
    queued: usize,
    /// When it began on the oldest of those.
    busy_since: Instant,
    rests_until: Instant,
}

struct Round {
    missing: usize,
    /// The stripes that have arrived, and how long each kept its link busy.
    arrived: Vec<(Stripe, Duration)>,
}

#[derive(Clone, Copy)]
pub struct Stripe {
    pub link: usize,
    pub len: usize,
    round: u64,
}

impl Shares {
    pub fn has(&self, link: usize) -> bool {
        self.links.get(link).is_some_and(Option::is_some)
    }

    /// Adds a link that has opened, as the equal of the best.
    pub fn add(&mut self, link: usize, now: Instant) {
        let weight = self.best().map_or(1.0, |(_, share)| share.weight);
        self.links.resize(self.links.len().max(link + 1), None);
        self.links[link] = Some(Share { weight, queued: 0, busy_since: now, rests_until: now });
        self.round_len = FIRST_ROUND;
    }

    fn best(&self) -> Option<(usize, Share)> {
        let open = self.links.iter().enumerate().filter_map(|(link, it)| Some((link, (*it)?)));
        open.max_by(|(_, a), (_, b)| a.weight.total_cmp(&b.weight))
    }

    fn queued(&self) -> usize {
        self.links.iter().flatten().map(|share| share.queued).sum()
    }

    /// Whether it is time for another round.
    pub fn has_room(&self) -> bool {
        self.queued() <= self.round_len || self.best().is_some_and(|(_, best)| best.queued == 0)
    }

    /// The next round of a transfer that has `left` bytes to go.
    pub fn plan(&mut self, left: usize, now: Instant) -> Vec<Stripe> {
        let (mut rest, round) =
            (left.min(self.round_len), self.past_rounds + self.rounds.len() as u64);
        let weights: f64 = self.links.iter().flatten().map(|share| share.weight).sum();
        let per_weight = (self.queued() + rest) as f64 / weights;
        let (best, mut stripes) = (self.best().map_or(0, |(link, _)| link), Vec::new());
        for (link, share) in self.links.iter().enumerate().filter(|(link, _)| *link != best) {
            let Some(share) = share else { continue };
            let fair = ((per_weight * share.weight) as usize).saturating_sub(share.queued);
            let is_rested = share.queued == 0 && share.rests_until <= now;
            if (fair >= MIN_STRIPE || is_rested) && rest >= 2 * MIN_STRIPE {
                let len = fair.clamp(MIN_STRIPE, rest - MIN_STRIPE) & !63;
                stripes.push(Stripe { link, len, round });
                rest -= len;
            }
        }
        stripes.push(Stripe { link: best, len: rest, round });
        for stripe in &stripes {
            let share = self.share(stripe);
            share.busy_since = if share.queued == 0 { now } else { share.busy_since };
            share.queued += stripe.len;
        }
        self.rounds.push_back(Round { missing: stripes.len(), arrived: Vec::new() });
        stripes
    }

    fn share(&mut self, stripe: &Stripe) -> &mut Share {
        self.links[stripe.link].as_mut().expect("only open links get stripes")
    }

    pub fn note_arrival(&mut self, stripe: Stripe, now: Instant) {
        let share = self.share(&stripe);
        share.queued -= stripe.len;
        let took = now - std::mem::replace(&mut share.busy_since, now);
        let round = &mut self.rounds[(stripe.round - self.past_rounds) as usize];
        round.missing -= 1;
        round.arrived.push((stripe, took));
        // In order, so that rounds do not grow while a link lags whose weight is too high.
        while let Some(round) = self.rounds.pop_front_if(|round| round.missing == 0) {
            self.past_rounds += 1;
            self.learn(&round.arrived, now);
        }
    }

    fn learn(&mut self, round: &[(Stripe, Duration)], now: Instant) {
        let rate =
            |(stripe, took): &(Stripe, Duration)| stripe.len as f64 / took.as_secs_f64().max(1e-9);
        let weights: f64 = round.iter().map(|(stripe, _)| self.share(stripe).weight).sum();
        // Only ratios count, since a sender that computes delays all links alike.
        let scale = weights / round.iter().map(rate).sum::<f64>();
        let quickest = round.iter().map(|(_, took)| *took).min().unwrap_or_default();
        for timed @ (stripe, took) in round {
            let share = self.share(stripe);
            share.weight = (share.weight + scale * rate(timed)) / 2.0;
            share.rests_until = now + (*took - quickest) * REST;
        }
        if round.iter().map(|(stripe, _)| stripe.len).sum::<usize>() >= self.round_len {
            self.round_len = LONGEST_ROUND.min(2 * self.round_len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATENCY: Duration = Duration::from_micros(20);

    /// Links in modelled time.
    struct Model {
        shares: Shares,
        now: Instant,
    }

    impl Model {
        fn new(links: usize) -> Self {
            let (mut shares, now) = (Shares::default(), Instant::now());
            (0..links).for_each(|link| shares.add(link, now));
            Self { shares, now }
        }

        /// The rate, in the unit of `rates` (GB/s), of `count` messages of `len` bytes, one by one.
        fn rate(&mut self, rates: &[f64], count: usize, len: usize) -> f64 {
            let (start, mut free) = (self.now, vec![self.now; rates.len()]);
            for mut left in vec![len; count] {
                let mut arrivals = Vec::new();
                while left > 0 || !arrivals.is_empty() {
                    while left > 0 && self.shares.has_room() {
                        for stripe @ Stripe { link, len, .. } in self.shares.plan(left, self.now) {
                            assert!(len > 0);
                            left -= len;
                            let time = Duration::from_nanos((len as f64 / rates[link]) as u64);
                            free[link] = free[link].max(self.now + LATENCY) + time;
                            arrivals.push((free[link], stripe));
                        }
                    }
                    arrivals.sort_by_key(|(time, _)| *time);
                    let (time, stripe) = arrivals.remove(0);
                    self.now = time;
                    self.shares.note_arrival(stripe, time);
                }
            }
            (count * len) as f64 / (self.now - start).as_nanos() as f64
        }
    }

    #[test]
    fn the_rates_of_unequal_links_add_up() {
        for rates in [&[1.0, 1.0][..], &[0.25, 1.0], &[1.0, 0.1, 0.5, 1.0]] {
            let rate = Model::new(rates.len()).rate(rates, 1, (32 << 20) + 5);
            assert!(rate > 0.9 * rates.iter().sum::<f64>(), "{rate} over {rates:?}");
        }
    }

    #[test]
    fn a_very_slow_link_costs_next_to_nothing_and_is_used_again_once_it_is_fast() {
        for len in [128 << 10, 1 << 20, 20 << 20] {
            let (mut model, count) = (Model::new(2), (4 << 30) / len);
            let alone = Model::new(1).rate(&[10.0], count, len);
            assert!(model.rate(&[0.01, 10.0], count, len) > 0.8 * alone, "{len}");
            assert!(model.rate(&[0.01, 10.0], count, len) > 0.97 * alone, "{len}");
            assert!(model.rate(&[1.0, 1.0], count, len) > 1.4, "{len}");
        }
    }
}
