//! The usual form of a network's arguments.

use mortise_plugin::{Error, Result};

/// The most nodes in a network.
const MAX_NODES: u64 = 1 << 24;

/// Sizes and then named numbers, each of which may be left out: `16x8,oversubscription=2`.
#[derive(Clone, Debug, PartialEq)]
pub struct Arguments<const N: usize> {
    /// Each is at least 1, and their product fits a `u32`.
    pub sizes: Vec<u64>,
    /// Each is positive.
    pub options: [f64; N],
}

impl<const N: usize> Arguments<N> {
    /// `options` are the names that it takes, with their defaults.
    pub fn parse(text: &str, options: [(&str, f64); N]) -> Result<Self> {
        let mut this = Self { sizes: Vec::new(), options: options.map(|(_, default)| default) };
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let Some((name, value)) = item.split_once('=') else {
                if !this.sizes.is_empty() {
                    return Err(Error::other(format!("`{item}` is a second list of sizes"))
                        .help("put `x` between sizes, as in 16x8"));
                }
                this.sizes = sizes(item)?;
                continue;
            };
            let (names, name) = (options.map(|(name, _)| name), name.trim());
            let index = names.iter().position(|known| *known == name).ok_or_else(|| {
                let known = if N == 0 { "none".into() } else { names.join(", ") };
                Error::other(format!("it has no option `{name}`")).help(format!("it has: {known}"))
            })?;
            let number = value.trim().parse().ok().filter(|number| (1e-3..=1e3).contains(number));
            this.options[index] = number.ok_or_else(|| {
                Error::other(format!("`{name}` must be from 0.001 to 1000, not `{value}`"))
            })?;
        }
        Ok(this)
    }
}

fn sizes(text: &str) -> Result<Vec<u64>> {
    let size = |word: &str| word.trim().parse().ok().filter(|size| *size > 0);
    let sizes: Option<Vec<u64>> = text.split(['x', 'X', '×']).map(size).collect();
    let sizes = sizes.ok_or_else(|| Error::other(format!("`{text}` is not sizes such as 16x8")))?;
    match sizes.iter().fold(1, |product: u64, size| product.saturating_mul(*size)) {
        ..=MAX_NODES => Ok(sizes),
        _ => Err(Error::other(format!("`{text}` is more than {MAX_NODES} nodes"))),
    }
}
