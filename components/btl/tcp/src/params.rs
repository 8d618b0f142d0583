//! The parameters, under Open MPI's names.

use std::time::Duration;

use mortise_sdk::{ByteSize, Error, Host, Params, Result};

#[derive(Params)]
pub struct TcpParams {
    /// Use only these interfaces: names, or address blocks such as 10.1.0.0/16.
    #[param(level = 1)]
    pub if_include: Vec<String>,
    /// Use all interfaces but these: names, or address blocks such as 10.1.0.0/16.
    #[param(level = 1)]
    pub if_exclude: Vec<String>,
    /// Do not use this version of IP: 4, 6, or 0 for none.
    #[param(level = 2)]
    pub disable_family: u8,
    /// The lowest IPv4 port to listen on.
    #[param(default = 1024, range = "1..=65535", level = 2)]
    pub port_min_v4: u16,
    /// How many IPv4 ports, from the lowest on, may be used.
    #[param(default = 64511, range = "1..=65535", level = 2)]
    pub port_range_v4: u16,
    /// The lowest IPv6 port to listen on.
    #[param(default = 1024, range = "1..=65535", level = 2)]
    pub port_min_v6: u16,
    /// How many IPv6 ports, from the lowest on, may be used.
    #[param(default = 64511, range = "1..=65535", level = 2)]
    pub port_range_v6: u16,
    /// The size of a socket's send buffer; 0 lets the system adapt it.
    #[param(range = "0B..=1GiB")]
    pub sndbuf: ByteSize,
    /// The size of a socket's receive buffer; 0 lets the system adapt it.
    #[param(range = "0B..=1GiB")]
    pub rcvbuf: ByteSize,
    /// The largest message that is sent before its receive is known to be posted.
    #[param(default = "256KiB", range = "0B..=8MiB")]
    pub eager_limit: ByteSize,
    /// The longest frame, with its client's header.
    #[param(default = "128KiB", range = "128B..=8MiB")]
    pub max_send_size: ByteSize,
    /// Always let the kernel hold back a short segment until the one before is acknowledged.
    pub use_nagle: bool,
    /// After this many frames in a row to one peer, the kernel may join those that follow into
    /// one segment; 0 for never.
    #[param(default = 4, level = 5)]
    pub burst_threshold: u32,
    /// How long an address may take to accept a connection.
    #[param(default = "30s")]
    pub connect_timeout: Duration,
    /// How long an incoming connection may take to send a hello that is signed with the job's secret.
    #[param(default = "10s")]
    pub handshake_timeout: Duration,
    /// Accepted for Open MPI's sake. There is one connection for each network shared with a peer.
    #[param(default = 1, range = "1..", level = 9)]
    pub links: u32,
    /// Accepted for Open MPI's sake. This component has no thread.
    #[param(level = 9)]
    pub progress_thread: bool,
    /// Accepted for Open MPI's sake. A rendezvous request carries no data.
    #[param(level = 9)]
    pub rndv_eager_limit: ByteSize,
}

impl TcpParams {
    /// Refuses what makes no sense, and warns of what has no effect.
    pub fn check(&self, host: &Host) -> Result<()> {
        if !self.if_include.is_empty() && !self.if_exclude.is_empty() {
            return Err(Error::other("btl_tcp_if_include and btl_tcp_if_exclude are both set")
                .help("set only one of them"));
        }
        if ![0, 4, 6].contains(&self.disable_family) {
            let family = self.disable_family;
            return Err(Error::other(format!("btl_tcp_disable_family is {family}"))
                .help("set it to 4, 6 or 0"));
        }
        for (name, is_set) in [
            ("links", self.links > 1),
            ("progress_thread", self.progress_thread),
            ("rndv_eager_limit", self.rndv_eager_limit.0 > 0),
        ] {
            if is_set {
                host.warn(&Error::other(format!("btl_tcp_{name} has no effect in Mortise")));
            }
        }
        Ok(())
    }
}
