//! A plugin whose interface has our version, but not our types.

#[macro_use]
mod greet;
greet_framework!((1, 1), (1, 0), fn hello(&self) -> u32;);

struct Fixed;

impl Greeter for Fixed {
    fn hello(&self) -> u32 {
        7
    }
}

mortise_plugin::component! {
    /// Always says the same.
    Greet, "changed", priority = 90, open = |_, ()| Ok(Fixed)
}
