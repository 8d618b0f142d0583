//! A plugin that needs a later host.

#[macro_use]
mod greet;
greet_framework!((1, 3), (1, 3), fn hello(&self) -> String;);

struct Fixed;

impl Greeter for Fixed {
    fn hello(&self) -> String {
        "a new hello".into()
    }
}

mortise_plugin::component! {
    /// Always says the same.
    Greet, "newer", priority = 90, open = |_, ()| Ok(Fixed)
}
