//! The framework of the tests, at any point of its history.

/// Declares the framework with these versions, and with these methods in its module.
macro_rules! greet_framework {
    ($version:expr, $oldest_host:expr, $($methods:tt)*) => {
        #[mortise_plugin::interface(RoomRef)]
        pub trait Room {
            fn guest(&self) -> String;
        }

        #[mortise_plugin::interface(GreeterRef)]
        pub trait Greeter {
            $($methods)*
        }

        mortise_plugin::framework! {
            /// Greets a guest.
            pub Greet {
                name: "greet",
                version: $version,
                oldest_host: $oldest_host,
                host: RoomRef,
                module: GreeterRef,
            }
        }
    };
}

/// The version that the tests' host has.
#[allow(unused_macros)]
macro_rules! current_greet_framework {
    () => {
        greet_framework! {
            (1, 1), (1, 0),
            fn hello(&self) -> String;
            fn goodbye(&self) -> String {
                "the default goodbye".into()
            }
        }
    };
}
