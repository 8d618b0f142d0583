//! Forwards `tracing` events to the host. Each plugin has its own copy of `tracing`'s statics.
//!
//! Until [`forward_to`] is called there is no subscriber, and an event costs one load and a branch.

use std::fmt::{self, Write};
use std::mem::offset_of;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use abi_stable::std_types::RStr;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// One event, as the host receives it.
#[repr(C)]
pub struct Line<'a> {
    /// The least `<framework>_base_verbose` that shows it.
    pub verbosity: i32,
    target: RStr<'a>,
    text: RStr<'a>,
}

impl Line<'_> {
    /// The event's target: the Rust module that it came from, unless it named another.
    pub fn target(&self) -> &str {
        self.target.as_str()
    }

    /// The message, followed by the other fields as `name=value`.
    pub fn text(&self) -> &str {
        self.text.as_str()
    }
}

/// Where events go.
pub type Sink = extern "C" fn(&Line<'_>);

/// The least verbosity, on Open MPI's scale, at which each level is shown.
const LEVELS: [(Level, i32); 5] = [
    (Level::ERROR, 0),
    (Level::WARN, 10),
    (Level::INFO, 10),
    (Level::DEBUG, 40),
    (Level::TRACE, 60),
];

static SINK: OnceLock<Sink> = OnceLock::new();
static VERBOSITY: AtomicI32 = AtomicI32::new(-1);

/// Sends this binary's events up to `verbosity` to `sink`. Later calls can only raise the
/// verbosity. A program that already has a global subscriber keeps it.
pub extern "C" fn forward_to(sink: Sink, verbosity: i32) {
    VERBOSITY.fetch_max(verbosity, Relaxed);
    SINK.get_or_init(|| {
        let _kept_the_programs_own = tracing::subscriber::set_global_default(Forwarder(sink));
        sink
    });
    tracing::callsite::rebuild_interest_cache();
}

fn verbosity_of(level: Level) -> i32 {
    LEVELS.iter().find(|(known, _)| *known == level).map_or(0, |(_, verbosity)| *verbosity)
}

struct Forwarder(Sink);

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && verbosity_of(*metadata.level()) <= VERBOSITY.load(Relaxed)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let shown = LEVELS.iter().rfind(|(_, verbosity)| *verbosity <= VERBOSITY.load(Relaxed));
        Some(shown.map(|(level, _)| *level).into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _cannot_fail = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let metadata = event.metadata();
        (self.0)(&Line {
            verbosity: verbosity_of(*metadata.level()),
            target: metadata.target().into(),
            text: text.trim_start().into(),
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

// Built plugins have these offsets in their code.
const _: () = assert!(offset_of!(Line, target) == 8 && offset_of!(Line, text) == 24);
