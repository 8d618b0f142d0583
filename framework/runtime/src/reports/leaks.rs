//! What a program has left unfreed at its end.

use mortise_plugin::Error;

use crate::lifecycle::runtime::Runtime;
use crate::objects::{Annotated, Comm};
use crate::progress::request::{Kind, Record};

/// The most requests that are described.
const SHOWN: usize = 8;

impl Runtime {
    /// Warns of unfinished requests and of `others`, as (noun, count), if the user has asked for that.
    pub fn report_leaks(&self, others: &[(&str, usize)]) {
        if !self.engine.process.params.show_handle_leaks {
            return;
        }
        let requests: Vec<_> = self.engine.requests.of_the_program().collect();
        let counts = [("request", requests.len())].into_iter().chain(others.iter().copied());
        let counted =
            |(noun, count)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let counts: Vec<_> = counts.filter(|(_, count)| *count > 0).map(counted).collect();
        if !counts.is_empty() {
            let mut lines = vec![format!("the program has not freed {}", counts.join(", "))];
            lines.extend(requests.iter().take(SHOWN).filter_map(|each| describe(each)));
            self.warn(&Error::other(lines.join("\n  ")));
        }
    }
}

fn describe(record: &Record) -> Option<String> {
    let (name, envelope) =
        (Comm::from_owner(record.owner()?)?.annotations().name(), record.envelope.get());
    let wild = |noun, n: i32| if n < 0 { format!("any {noun}") } else { format!("{noun} {n}") };
    let tag = wild("tag", envelope.tag);
    let what = match record.kind.get() {
        Kind::Send { dest, .. } => format!("a send to rank {dest} with {tag}"),
        Kind::Receive => format!("a receive from {} with {tag}", wild("rank", envelope.source)),
        Kind::Collective { .. } => "a collective".into(),
        Kind::Local => "an operation".into(),
    };
    Some(if name.is_empty() { what } else { format!("{what} on {name}") })
}
