//! An incoming connection, until it has proven the secret.

use std::io::{self, ErrorKind};
use std::time::Instant;

use mortise_auth::Mac;

use super::card::Identity;
use super::handshake::{self, Hello, Inbox};
use crate::poller::Watched;

pub struct Guest {
    pub socket: Watched,
    /// None once it has sent a signed hello.
    pub deadline: Option<Instant>,
    inbox: Inbox,
    /// Its hello and the proof that it owes, once it has been challenged.
    challenged: Option<(Hello, Mac)>,
}

impl Guest {
    pub fn new(socket: Watched, deadline: Instant) -> Self {
        Self { socket, deadline: Some(deadline), inbox: Inbox::default(), challenged: None }
    }

    /// Whether its hello was signed with the secret, which a stranger cannot do.
    pub fn knows_us(&self) -> bool {
        self.deadline.is_none()
    }

    /// Gives its hello once that is proven. After an error it is to be dropped.
    pub fn advance(&mut self, us: &Identity, secret: &[u8]) -> io::Result<Option<Hello>> {
        if let Some((hello, owed)) = &self.challenged {
            let response = self.inbox.receive::<{ size_of::<Mac>() }>(&self.socket)?;
            return response
                .map(|mac| mortise_auth::verify(owed, &mac).map(|()| *hello))
                .transpose();
        }
        if let Some(bytes) = self.inbox.receive::<{ Hello::LEN }>(&self.socket)? {
            let hello = Hello::decode(&bytes).filter(|hello| mortise_auth::equal(&hello.to, us));
            let hello = hello.ok_or(ErrorKind::InvalidData)?;
            let (challenge, owed) = mortise_auth::challenge(secret, &bytes)?;
            handshake::say(&self.socket, &challenge)?;
            self.challenged = Some((hello, owed));
            self.deadline.take_if(|_| hello.is_signed(secret));
        }
        Ok(None)
    }
}
