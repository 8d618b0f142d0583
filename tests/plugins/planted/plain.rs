//! coll/planted, slow only as far as its parameters say.

mod component;

const BUILT_IN_DELAY: std::time::Duration = std::time::Duration::ZERO;
