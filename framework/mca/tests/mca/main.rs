//! The component core, with a framework of greeters.

#[macro_use]
#[path = "../plugins/greet.rs"]
mod greet;

mod files;
mod host;
mod loading;
mod selection;
mod sources;
mod values;
