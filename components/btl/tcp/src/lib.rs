//! Frames and bulk data over TCP, on one connection per peer that is made on first contact.
//!
//! `connect` finds a peer and proves the job's secret, `stream` moves bytes on the resulting
//! socket, and `transport` drives both from one epoll descriptor.

mod connect;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod params;
mod poller;
#[cfg(test)]
mod random;
mod stream;
mod transport;

mortise_sdk::component!(
    /// Moves messages over TCP, on IPv4 or IPv6.
    btl, "tcp", priority = 100, open = transport::Tcp::open
);
