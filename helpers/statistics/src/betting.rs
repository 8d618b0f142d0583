//! Testing by betting.
//!
//! If the true log-ratio is θ, a pair's log-ratio is as likely to lie some way above θ as the same
//! way below. A gambler who stakes part of her wealth on "above" then plays a fair game, whatever
//! the noise is like. By Ville's inequality, the chance that she *ever* multiplies her wealth by
//! 1/α is at most α. So if she does, θ is too low.

/// One way to bet.
struct Strategy {
    /// Its share of the wealth at the start.
    share: f64,
    /// The most that it stakes on one pair, as a share of what it has.
    limit: f64,
    /// How fast the stake grows with the pair's distance from θ. It does best where the
    /// difference is about this many times the noise.
    boldness: f64,
}

/// From large differences in few pairs to small ones in thousands. The shares add up to 1.
const STRATEGIES: [Strategy; 7] = [
    Strategy { share: 0.20, limit: 0.99, boldness: 2.0 },
    Strategy { share: 0.40, limit: 0.95, boldness: 0.7 },
    Strategy { share: 0.20, limit: 0.95, boldness: 0.35 },
    Strategy { share: 0.08, limit: 0.95, boldness: 0.16 },
    Strategy { share: 0.05, limit: 0.95, boldness: 0.07 },
    Strategy { share: 0.04, limit: 0.95, boldness: 0.03 },
    Strategy { share: 0.03, limit: 0.95, boldness: 0.01 },
];

/// The logarithm of the factor by which each strategy has grown.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wealth([f64; STRATEGIES.len()]);

impl Wealth {
    /// Settles a bet on a pair that fell `distance` noise widths on the winning side. `weight`,
    /// from 0 to 1, must not depend on which side that is.
    pub(crate) fn settle(&mut self, distance: f64, weight: f64) {
        for (growth, strategy) in self.0.iter_mut().zip(&STRATEGIES) {
            *growth += (weight * strategy.limit * (strategy.boldness * distance).tanh()).ln_1p();
        }
    }

    pub(crate) fn total(&self) -> f64 {
        self.0.iter().zip(&STRATEGIES).map(|(growth, each)| each.share * growth.exp()).sum()
    }
}
