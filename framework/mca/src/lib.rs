//! Parameters, plugin loading and selection by priority. It knows nothing of MPI.
//!
//! An [`Mca`] gathers settings from their [`Sources`], finds the components of a framework, and
//! ranks them. The host opens the [`Candidate`]s that it wants, and notes what came of each in the
//! [`Record`], which can then explain the choice.
//!
//! ```
//! use mortise_mca::{Mca, Overrides};
//! use mortise_plugin::{Result, component, framework, interface};
//!
//! #[interface(EditorRef)]
//! pub trait Editor {
//!     fn language(&self) -> String;
//! }
//!
//! #[interface(SpellerRef)]
//! pub trait Speller {
//!     fn knows(&self, word: &str) -> bool;
//! }
//!
//! framework! {
//!     /// Checks spelling.
//!     pub Spell { name: "spell", version: (1, 0), oldest_host: (1, 0), host: EditorRef, module: SpellerRef }
//! }
//!
//! struct Lenient;
//!
//! impl Speller for Lenient {
//!     fn knows(&self, _: &str) -> bool {
//!         true
//!     }
//! }
//!
//! component! {
//!     /// Accepts every word.
//!     Spell, "lenient", priority = 10, open = |_, ()| Ok(Lenient)
//! }
//!
//! fn main() -> Result<()> {
//!     let mca = Mca::with_settings(&[("spell_lenient_priority", "70")])?;
//!     let ranking = mca.rank::<Spell>(&Overrides::default())?;
//!     assert_eq!(ranking.candidates[0].priority(), 70);
//!     Ok(())
//! }
//! ```

mod agree;
mod candidate;
mod catalog;
mod dialect;
mod list;
mod load;
mod logging;
mod mca;
mod own_params;
mod record;
mod registry;
mod select;
mod settings;
mod text;
mod validate;
mod value;

pub use candidate::{Candidate, Untyped};
pub use catalog::{ComponentSummary, FrameworkSummary};
pub use dialect::Dialect;
pub use mca::{Mca, NamedCounter};
pub use mortise_plugin::parse_bool;
pub use record::{Bid, Record, Verdict};
pub use registry::{Overrides, Parameter, Setting};
pub use select::Ranking;
#[cfg(feature = "fuzz")]
pub use settings::fuzz;
pub use settings::{Assignment, Origin, Source, Sources};
pub use text::{decode_line, read_bytes, read_text};
pub use validate::{advice, nearest};
pub use value::{parse_duration, parse_size, type_name, valid_values};
