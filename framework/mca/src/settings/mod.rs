//! What the user set, and where: `sources` gathers assignments, and `layers` decides which wins.

mod file;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod layers;
mod lines;
mod sources;
mod toml_file;

pub(crate) use layers::Settings;
pub use layers::{Assignment, Origin, Source};
pub use sources::Sources;

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}
