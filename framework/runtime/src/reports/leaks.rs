//! What a program has left unfreed at its end.

use mortise_plugin::Error;

use crate::lifecycle::runtime::Runtime;
use crate::objects::Annotated;
use crate::progress::request::{Kind, Request};

/// The most requests that are described.
const SHOWN: usize = 8;

impl Runtime {
    /// Warns of unfinished requests and of `others`, as (noun, count), if the user has asked for that.
    pub fn report_leaks(&self, others: &[(&str, usize)]) {
        if !self.engine.process.params.show_handle_leaks {
            return;
        }
        let requests = self.engine.requests.of_the_program();
        let counts = [("request", requests.len())].into_iter().chain(others.iter().copied());
        let counted =
            |(noun, count)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let counts: Vec<_> = counts.filter(|(_, count)| *count > 0).map(counted).collect();
        if !counts.is_empty() {
            let mut lines = vec![format!("the program has not freed {}", counts.join(", "))];
            lines.extend(requests.iter().take(SHOWN).filter_map(|each| self.describe(*each)));
            self.warn(&Error::other(lines.join("\n  ")));
        }
    }

    fn describe(&self, request: Request) -> Option<String> {
        let (requests, name) = (&self.engine.requests, self.comm_of(request)?.annotations().name());
        let (kind, envelope) = requests.with(requests.id(request).ok()?, |r| (r.kind, r.envelope));
        let wild = |noun, n: i32| if n < 0 { format!("any {noun}") } else { format!("{noun} {n}") };
        let (peer, tag) = (wild("rank", envelope.source), wild("tag", envelope.tag));
        let what = match kind {
            Kind::Send => format!("a send to {peer} with {tag}"),
            Kind::Receive => format!("a receive from {peer} with {tag}"),
            Kind::Collective => "a collective".into(),
            Kind::Local => "an operation".into(),
        };
        Some(if name.is_empty() { what } else { format!("{what} on {name}") })
    }
}
