//! The server's side of the PMI-1 text protocol, as Hydra and Slurm speak it.
//!
//! Each barrier carries the new values of all ranks to every daemon, so a `get` never leaves the host.

use std::collections::HashMap;

use crate::protocol::{Entries, NameRequest};

/// No request is longer.
const MAX_LINE: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    Init { version: String },
    Maxes,
    AppNumber,
    KvsName,
    UniverseSize,
    Put { key: String, value: String },
    Get { key: String },
    Barrier,
    Finalize,
    Abort { code: i32 },
    Name(NameRequest),
}

/// Takes the first whole line off `received`. An error says what was wrong with it.
pub fn next_request(received: &mut Vec<u8>) -> Result<Option<Request>, String> {
    let Some(end) = received.iter().take(MAX_LINE).position(|&byte| byte == b'\n') else {
        return if received.len() < MAX_LINE { Ok(None) } else { Err("an endless line".into()) };
    };
    let line: Vec<_> = received.drain(..=end).collect();
    str::from_utf8(&line).ok().and_then(parse).map(Some).ok_or_else(|| {
        let start = String::from_utf8_lossy(&line[..end.min(80)]);
        format!("`{}`", start.escape_debug())
    })
}

fn parse(line: &str) -> Option<Request> {
    let field = |name: &str| {
        let mut pairs = line.split_ascii_whitespace().filter_map(|word| word.split_once('='));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| value)
    };
    Some(match field("cmd")? {
        "init" => Request::Init { version: field("pmi_version")?.into() },
        "get_maxes" => Request::Maxes,
        "get_appnum" => Request::AppNumber,
        "get_my_kvsname" => Request::KvsName,
        "get_universe_size" => Request::UniverseSize,
        "put" => Request::Put { key: field("key")?.into(), value: field("value")?.into() },
        "get" => Request::Get { key: field("key")?.into() },
        "barrier_in" => Request::Barrier,
        "finalize" => Request::Finalize,
        "abort" => Request::Abort { code: field("exitcode").map_or(Ok(1), str::parse).ok()? },
        "publish_name" => Request::Name(NameRequest::Publish {
            service: field("service")?.into(),
            port: field("port")?.into(),
        }),
        "lookup_name" => Request::Name(NameRequest::LookUp { service: field("service")?.into() }),
        "unpublish_name" => {
            Request::Name(NameRequest::Unpublish { service: field("service")?.into() })
        }
        _ => return None,
    })
}

/// A job's keys and values, as one host knows them.
#[derive(Debug)]
pub struct KeyValueSpace {
    name: String,
    universe_size: Option<usize>,
    values: HashMap<String, String>,
    /// Put here since the last barrier.
    fresh: Entries,
}

impl KeyValueSpace {
    pub fn new(name: &str, universe_size: Option<usize>, mapping: &str) -> Self {
        let values = HashMap::from([("PMI_process_mapping".into(), mapping.into())]);
        Self { name: name.into(), universe_size, values, fresh: Vec::new() }
    }

    /// The reply for a rank of app number `app`. A barrier's or a name's comes later, and an abort has none.
    pub fn answer(&mut self, request: Request, app: usize) -> Option<String> {
        let reply = match request {
            Request::Init { version } => {
                let code = if version == "1" { 0 } else { -1 };
                // Our own client then sends several requests without waiting for replies.
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={code} pipelined=1")
            }
            Request::Maxes => "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            Request::AppNumber => format!("appnum rc=0 appnum={app}"),
            Request::KvsName => format!("my_kvsname rc=0 kvsname={}", self.name),
            Request::UniverseSize => {
                let size = self.universe_size.map_or("-1".into(), |size| size.to_string());
                format!("universe_size rc=0 size={size}")
            }
            Request::Put { key, value } => {
                self.values.insert(key.clone(), value.clone());
                self.fresh.push((key, value));
                "put_result rc=0 msg=success".into()
            }
            Request::Get { key } => match self.values.get(&key) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=key_not_found value=unknown".into(),
            },
            Request::Finalize => "finalize_ack rc=0".into(),
            Request::Barrier | Request::Name(_) | Request::Abort { .. } => return None,
        };
        Some(format!("cmd={reply}\n"))
    }

    pub fn take_fresh(&mut self) -> Entries {
        std::mem::take(&mut self.fresh)
    }

    /// Learns what all ranks put before a barrier, and gives the reply that ends it.
    pub fn merge(&mut self, entries: Entries) -> &'static [u8] {
        self.values.extend(entries);
        b"cmd=barrier_out rc=0\n"
    }
}

/// The names that a job's ranks have published. The head keeps them.
#[derive(Default)]
pub struct Names(HashMap<String, String>);

impl Names {
    pub fn answer(&mut self, request: NameRequest) -> String {
        let (command, outcome) = match request {
            NameRequest::Publish { service, .. } if self.0.contains_key(&service) => {
                ("publish", Err("key_already_present"))
            }
            NameRequest::Publish { service, port } => {
                self.0.insert(service, port);
                ("publish", Ok(String::new()))
            }
            NameRequest::LookUp { service } => {
                let port = self.0.get(&service).ok_or("service_not_found");
                ("lookup", port.map(|port| format!(" port={port}")))
            }
            NameRequest::Unpublish { service } => {
                let port = self.0.remove(&service).ok_or("service_not_found");
                ("unpublish", port.map(|_| String::new()))
            }
        };
        match outcome {
            Ok(fields) => format!("cmd={command}_result info=ok rc=0 msg=success{fields}\n"),
            Err(why) => format!("cmd={command}_result info=fail rc=1 msg={why}\n"),
        }
    }
}

/// The value of `PMI_process_mapping` for ranks on these nodes: blocks of (first node, number of
/// nodes, ranks on each). Clients repeat it until every rank has a node.
pub fn process_mapping(nodes: impl Iterator<Item = usize>) -> String {
    let mut numbers = HashMap::new();
    let renumber = |node| {
        let next = numbers.len();
        *numbers.entry(node).or_insert(next)
    };
    let nodes: Vec<_> = nodes.map(renumber).collect();
    let mut blocks: Vec<[usize; 3]> = Vec::new();
    for run in nodes.chunk_by(|a, b| a == b) {
        match blocks.last_mut() {
            Some([first, count, each]) if *first + *count == run[0] && *each == run.len() => {
                *count += 1;
            }
            _ => blocks.push([run[0], 1, run.len()]),
        }
    }
    // Round-robin placement repeats one block, the last time maybe in part.
    if let [first, middle @ .., last] = &blocks[..]
        && middle.iter().all(|block| block == first)
        && (last[0], last[2]) == (first[0], first[2])
        && last[1] <= first[1]
    {
        blocks.truncate(1);
    }
    let blocks = blocks.iter().map(|[first, count, each]| format!(",({first},{count},{each})"));
    format!("(vector{})", blocks.collect::<String>())
}
