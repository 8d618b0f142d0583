//! Procedural macros behind the plugin boundary.
