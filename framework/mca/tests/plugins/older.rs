//! A plugin built before `goodbye` was added.

#[macro_use]
mod greet;
greet_framework!((1, 0), (1, 0), fn hello(&self) -> String;);

struct Fixed;

impl Greeter for Fixed {
    fn hello(&self) -> String {
        "an old hello".into()
    }
}

mortise_plugin::component! {
    /// Always says the same.
    Greet, "older", priority = 90, open = |_, ()| Ok(Fixed)
}
