//! Prints `tracing` events. Until something is verbose, no subscriber exists.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mortise_plugin::log::{self, Line};
use mortise_plugin::raw::Header;

/// The target of events that are printed at any verbosity: whoever emits one has checked.
pub const ALWAYS: &str = "mortise_mca::always";
/// The verbosity from which selection is traced.
pub const SELECTION: i32 = 10;

/// A subscriber belongs to the process, so this does too.
static STATE: Mutex<State> = Mutex::new(State { label: None, host: 0, routes: Vec::new() });

struct State {
    label: Option<String>,
    /// The verbosity of events that are no component's.
    host: i32,
    routes: Vec<Route>,
}

/// The events of one component.
#[derive(PartialEq)]
pub struct Route {
    pub module: String,
    pub tag: String,
    pub verbosity: i32,
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn set_label(label: &str) {
    state().label = Some(label.to_owned());
}

/// Shows the events of this binary that have the target [`ALWAYS`].
pub fn show_always() {
    log::forward_to(from_host, SELECTION);
}

pub fn show_host(verbosity: i32) {
    if verbosity > 0 {
        state().host = verbosity;
        log::forward_to(from_host, verbosity);
    }
}

/// Shows the events of a component, which is in `plugin` or else linked in.
pub fn show_component(route: Route, plugin: Option<&Header>) {
    match plugin {
        Some(header) => (header.forward_logs)(from_plugin, route.verbosity),
        None => log::forward_to(from_host, route.verbosity),
    }
    let routes = &mut state().routes;
    if !routes.contains(&route) {
        routes.push(route);
    }
}

extern "C" fn from_host(line: &Line<'_>) {
    let state = state();
    let verbosity = state.route(line).map_or(state.host, |route| route.verbosity);
    if line.target() == ALWAYS || line.verbosity <= verbosity {
        state.print(line);
    }
}

/// A plugin has its own subscriber, which has filtered already.
extern "C" fn from_plugin(line: &Line<'_>) {
    state().print(line);
}

impl State {
    fn route(&self, line: &Line<'_>) -> Option<&Route> {
        let covers = |route: &&Route| {
            let rest = line.target().strip_prefix(&route.module);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
        };
        self.routes.iter().filter(covers).max_by_key(|route| route.module.len())
    }

    fn print(&self, line: &Line<'_>) {
        let label = self.label.clone().unwrap_or_else(|| format!("pid {}", std::process::id()));
        let tag = match self.route(line) {
            Some(route) => format!("{}: ", route.tag),
            None if line.target() == ALWAYS => String::new(),
            None => format!("{}: ", line.target()),
        };
        // One write, so that the lines of different processes do not mix.
        let text: String = line.text().lines().map(|l| format!("[{label}] {tag}{l}\n")).collect();
        let _nowhere_to_report = std::io::stderr().write_all(text.as_bytes());
    }
}
