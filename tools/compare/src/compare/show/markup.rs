//! Text inside HTML and SVG.

use std::fmt::{self, Display, Write};

/// How many colours `page.css` has for variants, beside the baseline's.
const COLOURS: usize = 9;

/// Shows its content as text, between tags and in a quoted attribute alike.
pub struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|letter| match letter {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            other => f.write_char(other),
        })
    }
}

/// The class that gives the variant at `index` its colour.
pub fn colour(index: usize) -> String {
    format!("c{}", index.checked_sub(1).map_or(0, |other| 1 + other % COLOURS))
}
