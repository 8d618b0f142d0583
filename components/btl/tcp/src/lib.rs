//! Frames and bulk data over TCP, on one connection per peer that is made on first contact.
//!
//! `connect` finds a peer and proves the job's secret, `stream` moves bytes on the resulting
//! socket, and `transport` drives both from one epoll descriptor.

mod connect;
#[cfg(test)]
mod fuzz;
mod params;
mod poller;
mod stream;
mod transport;

mortise_sdk::component!(
    /// Moves messages over TCP, on IPv4 or IPv6.
    btl, "tcp", priority = 100, open = transport::Tcp::open
);
