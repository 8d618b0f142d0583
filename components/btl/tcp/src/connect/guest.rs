//! An incoming connection, until it has proven the secret.

use std::io::{self, ErrorKind};
use std::time::Instant;

use super::card::Identity;
use super::handshake::{self, Hello, Inbox, Proof};
use crate::poller::Watched;

pub struct Guest {
    pub socket: Watched,
    /// None once it has sent a signed hello.
    pub deadline: Option<Instant>,
    inbox: Inbox,
    /// Its hello and the proof that it owes, once it has been challenged.
    challenged: Option<(Hello, Proof)>,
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
            return match self.inbox.receive::<{ size_of::<Proof>() }>(&self.socket)? {
                Some(proof) if handshake::same(&proof, owed) => Ok(Some(*hello)),
                Some(_) => Err(io::Error::other("it does not know the secret")),
                None => Ok(None),
            };
        }
        if let Some(bytes) = self.inbox.receive::<{ Hello::LEN }>(&self.socket)? {
            let hello = Hello::decode(&bytes).filter(|hello| handshake::same(&hello.to, us));
            let hello = hello.ok_or(ErrorKind::InvalidData)?;
            let (challenge, owed) = hello.challenge(secret, handshake::random()?);
            handshake::say(&self.socket, &challenge)?;
            self.challenged = Some((hello, owed));
            self.deadline.take_if(|_| hello.is_signed(secret));
        }
        Ok(None)
    }
}
