//! Axes.

use std::ops::Range;

/// Maps numbers to coordinates.
pub struct Scale {
    low: f64,
    high: f64,
    is_logarithmic: bool,
    onto: Range<f64>,
}

impl Scale {
    /// Holds all positive and finite `values`, with a margin. It is linear if they are near each other.
    pub fn around(values: impl IntoIterator<Item = f64>, onto: Range<f64>) -> Self {
        let usable = values.into_iter().filter(|value| *value > 0.0 && value.is_finite());
        let ends = usable.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((1.0, 1.0));
        let margin = (high / low).powf(0.04).max(1.005);
        Self { low: low / margin, high: high * margin, is_logarithmic: high > 5.0 * low, onto }
    }

    /// From zero to `high`.
    pub fn linear(high: f64, onto: Range<f64>) -> Self {
        Self { low: 0.0, high: 1.02 * high.max(1e-9), is_logarithmic: false, onto }
    }

    #[must_use]
    pub fn logarithmic(self) -> Self {
        Self { is_logarithmic: true, ..self }
    }

    /// The coordinate of `value`, or of the nearer end, to a tenth.
    pub fn at(&self, value: f64) -> f64 {
        let bend = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        let from_low = bend(value.clamp(self.low, self.high)) - bend(self.low);
        let share = from_low / (bend(self.high) - bend(self.low));
        (10.0 * (self.onto.start + share * (self.onto.end - self.onto.start))).round() / 10.0
    }

    /// At most `most` round numbers on it.
    pub fn ticks(&self, most: usize) -> Vec<f64> {
        let Self { low, high, .. } = *self;
        let on_it = |values: Vec<f64>| -> Vec<f64> {
            values.into_iter().filter(|value| (low..=high).contains(value)).collect()
        };
        if self.is_logarithmic {
            let round = |mantissas| on_it(round_numbers(low..high, mantissas).collect());
            let decades = round(&[1.0]);
            let finer = [round(&[1.0, 2.0, 5.0]), round(&[1.0, 3.0])];
            let finer = finer.into_iter().find(|ticks| ticks.len() <= most);
            return finer.unwrap_or_else(|| thinned(decades, most));
        }
        let least_step = (high - low) / most as f64;
        let mut steps = round_numbers(least_step..10.0 * least_step, &[1.0, 2.0, 5.0]);
        let step = steps.find(|step| *step >= least_step).unwrap_or(least_step);
        on_it((0..=most).map(|count| ((low / step).ceil() + count as f64) * step).collect())
    }
}

/// Evenly picked, so that at most `most` are left.
pub fn thinned<T>(all: Vec<T>, most: usize) -> Vec<T> {
    let stride = all.len().div_ceil(most).max(1);
    all.into_iter().step_by(stride).collect()
}

/// The mantissas times each power of ten that reaches into `span`.
fn round_numbers(span: Range<f64>, mantissas: &'static [f64]) -> impl Iterator<Item = f64> {
    let powers = span.start.log10().floor() as i32..=span.end.log10().ceil() as i32;
    powers.flat_map(move |power| mantissas.iter().map(move |each| each * 10f64.powi(power)))
}
