//! The pmi components, in made-up environments and against a strict PMI-1 server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;

use mortise_abi::pmi::{self, Environment, EnvironmentServices, PmiRef};
use mortise_mca::{Mca, Overrides};
use mortise_plugin::Result;
use rustix::io::{FdFlags, fcntl_getfd, fcntl_setfd};
use {mortise_pmi_pmi1 as _, mortise_pmi_singleton as _};

use super::rig::{Settings, pattern};

/// `NAME=value` words.
struct Variables(String);

impl EnvironmentServices for Variables {
    fn variable(&self, name: &str) -> Option<String> {
        fields(&self.0).get(name).map(|value| value.to_string())
    }
}

fn fields(text: &str) -> HashMap<&str, &str> {
    text.split_whitespace().filter_map(|word| word.split_once('=')).collect()
}

/// The first component that does not decline.
fn open(variables: &str, settings: Settings<'_>) -> Result<PmiRef> {
    let environment = Environment::new(Variables(variables.into()));
    let ranking = Mca::with_settings(settings)?.rank::<pmi::Framework>(&Overrides::default())?;
    let mut outcomes = ranking.candidates.iter().map(|candidate| candidate.open(&environment));
    outcomes.find(|outcome| !outcome.as_ref().is_err_and(|error| error.is_declined())).unwrap()
}

/// Serves rank 0 of 3, with short values, one request at a time, and no process mapping. The
/// other ranks have put the same as rank 0, but rank 1 has another host name. The second fence
/// ends only during a `get`.
fn serve(mut socket: UnixStream) {
    let mut requests = BufReader::new(socket.try_clone().unwrap());
    let (mut values, mut line, mut fences) = (HashMap::new(), String::new(), 0);
    while requests.read_line(&mut line).unwrap() > 0 {
        let request = fields(&line);
        assert!(requests.buffer().is_empty() || request["cmd"] == "barrier_in", "two at once");
        let reply = match request["cmd"] {
            "init" => "response_to_init rc=0".into(),
            "get_maxes" => "maxes keylen_max=32 vallen_max=40".into(),
            "get_my_kvsname" => "my_kvsname kvsname=space".into(),
            "get_appnum" => "appnum appnum=2".into(),
            "get_universe_size" => "universe_size size=-1".into(),
            "put" => {
                assert!(request["key"].len() < 32 && request["value"].len() < 40);
                for rank in ["-0-", "-1-", "-2-"] {
                    values.insert(request["key"].replace("-0-", rank), request["value"].to_owned());
                }
                values.insert("pmi-host-1-0".into(), "b3RoZXI.".into());
                "put_result rc=0".into()
            }
            "barrier_in" => {
                fences += 1;
                if fences == 1 { "barrier_out".into() } else { String::new() }
            }
            "get" => {
                let first = if fences == 2 { "barrier_out\ncmd=" } else { "" };
                fences += i32::from(fences == 2);
                match values.get(request["key"]) {
                    Some(value) => format!("{first}get_result rc=0 value={value}"),
                    None => format!("{first}get_result rc=-1 value=unknown"),
                }
            }
            _ => "finalize_ack".into(),
        };
        if !reply.is_empty() {
            socket.write_all(format!("cmd={reply}\n").as_bytes()).unwrap();
        }
        line.clear();
    }
}

fn variables(socket: UnixStream) -> String {
    fcntl_setfd(&socket, FdFlags::empty()).unwrap();
    format!("PMI_FD={} PMI_RANK=0 PMI_SIZE=3", socket.into_raw_fd())
}

#[test]
fn pmi1_keeps_to_a_frugal_servers_limits() {
    let (ours, theirs) = UnixStream::pair().unwrap();
    std::thread::spawn(|| serve(theirs));
    let pmi = open(&variables(ours), &[]).unwrap();
    // SAFETY: the component keeps it open.
    let socket = unsafe { BorrowedFd::borrow_raw(pmi.descriptor().unwrap()) };
    assert_eq!(fcntl_getfd(socket), Ok(FdFlags::CLOEXEC));
    let job = pmi.job().unwrap();
    assert_eq!(
        (&*job.name, &*job.nodes, job.application, job.universe),
        ("space", &[0, 1, 0][..], 2, 0)
    );

    pmi.put("card", &pattern(0, 1000)).unwrap();
    pmi.begin_fence().unwrap();
    assert!(!pmi.fence_is_over().unwrap());
    assert_eq!(pmi.get(2, "card").unwrap(), pattern(0, 1000));
    assert!(pmi.fence_is_over().unwrap());
    assert_eq!(pmi.get(2, "none").unwrap_err().message(), "rank 2 published no `none`");
    pmi.finalize().unwrap();
}

#[test]
fn pmi1_fails_on_any_nonsense_from_its_server() {
    for seed in 0..200 {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let start =
            &b"cmd=response_to_init rc=0\ncmd=maxes vallen_max=0\ncmd=barrier_out\n"[..seed % 66];
        theirs.write_all(&[start, &pattern(seed, 20 * seed)].concat()).unwrap();
        theirs.shutdown(std::net::Shutdown::Write).unwrap();
        let error = open(&variables(ours), &[]).err().unwrap();
        assert_eq!(error.message(), "cannot talk PMI-1 to the launcher");
    }
}

#[test]
fn pmi1_keeps_its_descriptor_after_a_failed_start() {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    let variables = variables(ours);
    theirs.write_all(b"cmd=response_to_init rc=-1\n").unwrap();
    assert!(open(&variables, &[]).is_err());
    BufReader::new(&theirs).read_line(&mut String::new()).unwrap();
    std::thread::spawn(|| serve(theirs));
    assert_eq!(&*open(&variables, &[]).unwrap().job().unwrap().name, "space");
}

#[test]
fn one_of_several_processes_never_runs_alone() {
    let no_pmix = [("pmi_pmix_library", "libabsent.so.2")];
    for (variables, text) in [
        ("SLURM_STEP_NUM_TASKS=4", "srun --mpi=pmi2"),
        ("OMPI_COMM_WORLD_SIZE=2", "Open MPI"),
        ("PMI_PORT=localhost:1 PMI_ID=0", "-pmi-port"),
        ("PALS_RANKID=0", "PALS"),
        ("PMIX_NAMESPACE=job PMIX_RANK=0", "cannot load libabsent.so.2"),
        ("PMI_FD=999999 PMI_RANK=1 PMI_SIZE=2", "not an open socket"),
        ("PMI_FD=x PMI_RANK=1 PMI_SIZE=2", "PMI_FD is `x`"),
    ] {
        let error = open(variables, &no_pmix).err().unwrap();
        assert!(error.to_string().contains(text), "{variables}: {error}");
    }
}

#[test]
fn a_lone_process_is_a_job_of_one() {
    for (variables, force) in [
        ("", "0"),
        ("SLURM_JOB_ID=7 SLURM_NTASKS=8", "0"),
        ("SLURM_STEP_NUM_TASKS=1", "0"),
        ("PMI_FD=999999 PMI_RANK=0 PMI_SIZE=1", "0"),
        ("SLURM_STEP_NUM_TASKS=4", "1"),
    ] {
        let pmi = open(variables, &[("pmi_singleton_force", force)]).unwrap();
        assert_eq!(*pmi.job().unwrap().nodes, [0], "{variables}");
    }
}
