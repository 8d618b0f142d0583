//! Another build of coll/planted, with the same name and parameters, which is always slow.

mod component;

const BUILT_IN_DELAY: std::time::Duration = std::time::Duration::from_millis(100);
