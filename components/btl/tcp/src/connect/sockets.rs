//! Makes sockets as the parameters ask.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use mortise_sdk::{Error, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

use crate::params::TcpParams;

/// A socket that never blocks. The connections that a listener accepts inherit its options.
pub fn create(address: SocketAddr, params: &TcpParams) -> io::Result<Socket> {
    let domain = Domain::for_address(address);
    let socket = with_descriptor(|| Socket::new(domain, Type::STREAM.nonblocking(), None))?;
    socket.set_tcp_nodelay(!params.use_nagle)?;
    if params.sndbuf.0 > 0 {
        socket.set_send_buffer_size(params.sndbuf.0)?;
    }
    if params.rcvbuf.0 > 0 {
        socket.set_recv_buffer_size(params.rcvbuf.0)?;
    }
    Ok(socket)
}

pub fn accept(listener: &Socket) -> io::Result<Socket> {
    with_descriptor(|| Ok(listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?.0))
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

pub fn out_of_descriptors() -> Error {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Error::other("btl/tcp cannot open another connection")
        .because(format!("no file descriptor is left; the limit for this process is {limit}"))
        .help("raise `ulimit -n`: each peer that this rank talks to takes one")
}

/// Runs `open`, and once more with the hard limit on descriptors if the soft one stops it.
fn with_descriptor(open: impl Fn() -> io::Result<Socket>) -> io::Result<Socket> {
    open().or_else(|error| {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raise = || setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).is_ok();
        if is_out_of_descriptors(&error) && current != maximum && raise() {
            open()
        } else {
            Err(error)
        }
    })
}

/// Listens on `ip`, and gives the port. Processes that pass different values of `spread` start
/// their search at different ports.
pub fn listen(ip: IpAddr, params: &TcpParams, spread: u32) -> Result<(Socket, u16)> {
    let (version, first, count) = match ip {
        IpAddr::V4(_) => (4, params.port_min_v4, params.port_range_v4),
        IpAddr::V6(_) => (6, params.port_min_v6, params.port_range_v6),
    };
    let last = first.saturating_add(count - 1);
    let count = u32::from(last - first) + 1;
    let ports = (0..count).map(|step| first + ((spread % count + step) % count) as u16);
    // Where any port will do, the system knows a free one.
    let any_port = (first <= 1024 && last >= 65534).then_some(0);

    let failure = || Error::other(format!("btl/tcp cannot listen on {ip}"));
    for port in any_port.into_iter().chain(ports) {
        match listen_at((ip, port).into(), params) {
            Ok(listening) => return Ok(listening),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            Err(error) => return Err(failure().because(format!("port {port}: {error}"))),
        }
    }
    Err(failure().because(format!("ports {first} to {last} are all in use")).help(format!(
        "each rank of a machine takes one: raise btl_tcp_port_range_v{version}, or change \
         btl_tcp_port_min_v{version}"
    )))
}

fn listen_at(address: SocketAddr, params: &TcpParams) -> io::Result<(Socket, u16)> {
    let socket = create(address, params)?;
    // Connections of the job before may still linger on a fixed port.
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    let bound = socket.local_addr()?.as_socket().ok_or(ErrorKind::AddrNotAvailable)?;
    Ok((socket, bound.port()))
}
