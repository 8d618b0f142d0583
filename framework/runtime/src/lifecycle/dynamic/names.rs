//! Published names.
//!
//! The launcher keeps a name for all of its job. For this user's other jobs on the machine, the
//! publisher also answers at an abstract socket, which leaves nothing behind however it ends.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::io::{ErrorKind, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use mortise_abi::Class;
use mortise_abi::pmi::PmiRef;
use mortise_plugin::Result;
use rustix::net::{SendFlags, Shutdown, send, shutdown, sockopt};
use rustix::process::{Pid, geteuid, getpid};

use super::Dynamic;
use crate::lifecycle::runtime::Runtime;

/// How long a look-up waits for a publisher that has been stopped.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// What this process has published, by service.
#[derive(Default)]
pub(super) struct Names(RefCell<HashMap<String, Published>>);

struct Published {
    port: Vec<u8>,
    is_with_launcher: bool,
    _server: Option<NameServer>,
}

impl Names {
    pub fn withdraw_all(&self, pmi: &PmiRef) {
        for (service, _) in self.0.take().iter().filter(|(_, name)| name.is_with_launcher) {
            let _it_ends_with_the_job = pmi.unpublish(service);
        }
    }
}

impl Runtime {
    /// Publishes `port` under the name `service`.
    pub fn publish_name(&self, service: &str, port: &[u8]) -> Result<()> {
        let (Names(names), pmi) = (&self.engine.state::<Dynamic>().names, &self.engine.process.pmi);
        let refusal = |cause: &dyn std::fmt::Display| {
            Class::SERVICE.error(format!("cannot publish `{service}`")).because(cause)
        };
        // Slurm would replace the name in silence.
        if names.borrow().contains_key(service) || pmi.look_up(service)?.is_some() {
            return Err(refusal(&"it is published already"));
        }
        let is_with_launcher = match pmi.publish(service, &to_latin1(port)) {
            Ok(()) => true,
            Err(why) if why.is_declined() => false,
            Err(error) => return Err(refusal(&error.summary())),
        };
        let _server = match NameServer::start(service, port) {
            Ok(server) => Some(server),
            // Two runs of one program may use a name side by side, each within its job.
            Err(_) if is_with_launcher => None,
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                return Err(refusal(&"another process on this machine has published it"));
            }
            Err(error) => return Err(refusal(&error)),
        };
        let published = Published { port: port.into(), is_with_launcher, _server };
        names.borrow_mut().insert(service.into(), published);
        Ok(())
    }

    /// The port of `service`: the one from this job, or else from another on this machine.
    pub fn look_up_name(&self, service: &str) -> Result<Vec<u8>> {
        let in_job = self.engine.process.pmi.look_up(service)?;
        in_job.map_or_else(|| query_server(service), |text| Ok(from_latin1(&text))).map_err(|_| {
            Class::NAME.error(format!("service_name is `{service}`, but that is not published"))
        })
    }

    /// Withdraws a name that this process has published.
    pub fn unpublish_name(&self, service: &str, port: &[u8]) -> Result<()> {
        let mut names = self.engine.state::<Dynamic>().names.0.borrow_mut();
        let Some(published) = names.get(service).filter(|published| published.port == port) else {
            return Err(Class::SERVICE
                .error(format!("this process has not published `{service}` with that port")));
        };
        if published.is_with_launcher {
            self.engine.process.pmi.unpublish(service)?;
        }
        names.remove(service);
        Ok(())
    }
}

/// A launcher keeps text, and a port may be any bytes. So each byte is stored as one character.
fn to_latin1(port: &[u8]) -> String {
    port.iter().copied().map(char::from).collect()
}

fn from_latin1(text: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(text).chars().map(|character| character as u8).collect()
}

/// A thread that tells the port to whoever connects, since the program may be computing.
struct NameServer {
    listener: Arc<UnixListener>,
    thread: Option<JoinHandle<()>>,
    owner: Pid,
}

impl NameServer {
    fn start(service: &str, port: &[u8]) -> io::Result<Self> {
        let listener = Arc::new(UnixListener::bind_addr(&address(service)?)?);
        let (own, port) = (listener.clone(), port.to_owned());
        let thread = Builder::new().name("mpi-name".into()).spawn(move || {
            for client in own.incoming().map_while(Result::ok).filter(is_same_user) {
                let _it_has_left = send(&client, &port, SendFlags::NOSIGNAL);
            }
        })?;
        Ok(Self { listener, thread: Some(thread), owner: getpid() })
    }
}

impl Drop for NameServer {
    fn drop(&mut self) {
        // A forked child has the socket, but not the thread.
        if self.owner == getpid() && shutdown(&*self.listener, Shutdown::Both).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

fn query_server(service: &str) -> io::Result<Vec<u8>> {
    let publisher = UnixStream::connect_addr(&address(service)?)?;
    if !is_same_user(&publisher) {
        return Err(ErrorKind::PermissionDenied.into());
    }
    publisher.set_read_timeout(Some(LOOKUP_TIMEOUT))?;
    let mut port = Vec::new();
    publisher.take(1 << 16).read_to_end(&mut port).map(|_| port)
}

fn is_same_user(other: &UnixStream) -> bool {
    sockopt::socket_peercred(other).is_ok_and(|other| other.uid == geteuid())
}

fn address(service: &str) -> io::Result<SocketAddr> {
    let hash = hmac_sha256::Hash::hash(service.as_bytes()).map(|byte| format!("{byte:02x}"));
    SocketAddr::from_abstract_name(format!("mortise.name.{}.{}", geteuid().as_raw(), hash.concat()))
}
