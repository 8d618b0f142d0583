//! The datatype engine that serves messages, collectives, one-sided calls and file views.
//!
//! The *packed stream* of a [`Datatype`] is the data of its items, without gaps and without end;
//! item `i` lies at `base + i * extent`. Everything that moves data takes a byte offset into that
//! stream, keeps no state between calls and allocates nothing.
//!
//! A constructor's arguments are reduced once to two small trees: a layout, which says where the
//! bytes lie, and a sequence, which says what they mean.

#![deny(unsafe_code)]

mod array;
mod build;
mod constructor;
#[allow(unsafe_code)]
mod copy;
mod datatype;
mod error;
mod external;
mod geometry;
mod hash;
mod kinds;
mod layout;
mod long_double;
mod predefined;
mod rescale;
mod sequence;
mod serial;
mod walk;

pub use constructor::{Constructor, Distribution, Order};
pub use datatype::Datatype;
pub use error::TypeError;
pub use external::Converted;
pub use predefined::{Category, Encoding, Predefined};
