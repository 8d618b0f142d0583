//! Where a measurement was made.

use std::fmt;

use mortise_launcher::table::counted;
use serde::Serialize;

/// The machine that launched the jobs.
#[derive(Serialize)]
pub struct Machine {
    pub host: String,
    processor: String,
    pub cpus: usize,
    system: String,
    mortise: &'static str,
}

impl Machine {
    pub fn this_one() -> Self {
        let names = rustix::system::uname();
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name"));
        let model = model.map(|rest| rest.trim_start_matches(['\t', ' ', ':']).into());
        Self {
            host: names.nodename().to_string_lossy().into(),
            processor: model.unwrap_or(names.machine().to_string_lossy()).into(),
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
            system: [names.sysname(), names.release()].map(|word| word.to_string_lossy()).join(" "),
            mortise: env!("CARGO_PKG_VERSION"),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, processor, cpus, system, mortise } = self;
        let cpus = counted(*cpus as u64, "CPU");
        write!(f, "{host}: {processor}, {cpus}, {system}, Mortise {mortise}")
    }
}
