//! A plugin built against the host's own interface.

use mortise_plugin::{Params, Result, component};

#[macro_use]
mod greet;
current_greet_framework!();

#[derive(Params)]
struct Plain {
    /// What to say.
    #[param(default = "hello from a file")]
    word: String,
}

impl Greeter for Plain {
    fn hello(&self) -> String {
        self.word.clone()
    }

    fn goodbye(&self) -> String {
        "goodbye from a file".into()
    }
}

fn open(_: &RoomRef, params: Plain) -> Result<Plain> {
    Ok(params)
}

component! {
    /// Has the name of a linked-in component.
    Greet, "plain", priority = 11, open = open
}
