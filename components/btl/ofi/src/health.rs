//! Whether the fabric gets through to a peer. A provider reports a connection that fails only by
//! going on to answer `FI_EAGAIN`, so all that can be known is whether operations end. Over TCP a
//! send ends once the kernel has it, so there the peer is asked for a receipt after the last one.

#![forbid(unsafe_code)]

#[derive(Default)]
pub struct Health {
    pub greeting: Greeting,
    /// Why the last greeting failed, if the provider said.
    pub cause: Option<String>,
    /// Frames and tasks for the peer that have not ended.
    under_way: usize,
    /// Something was under way at the last check, and nothing has ended since.
    is_silent: bool,
    /// Something was sent between the last query and the last check.
    lacks_receipt: bool,
    /// Something has been sent since the last check.
    is_in_use: bool,
    awaits_receipt: bool,
}

/// What a check finds.
#[derive(PartialEq, Eq)]
pub enum Finding {
    Well,
    /// The link has come to rest, and its last data may be lost unseen.
    Unconfirmed,
    /// No operation has ended since the last check, though one should have.
    Silent,
    /// All have ended, but the receipt has not come.
    NoReceipt,
}

/// The first message to a peer, which is sent only if the host asks whether the link works.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Greeting {
    #[default]
    Unasked,
    /// It waits for the provider to take it.
    Due,
    Posted,
    /// It is due again at the next check.
    Failed,
    /// It has arrived, or a frame has come from the peer.
    Answered,
}

impl Health {
    #[inline]
    pub fn note_start(&mut self) {
        self.under_way += 1;
        self.is_in_use = true;
    }

    /// A query or a receipt is under way. Those need no receipt themselves.
    pub fn note_notice(&mut self) {
        self.under_way += 1;
    }

    pub fn note_query(&mut self) {
        (self.lacks_receipt, self.awaits_receipt) = (false, true);
    }

    pub fn note_receipt(&mut self) {
        self.awaits_receipt = false;
    }

    /// An operation has ended; with `is_last`, that of a frame or the last of a task.
    #[inline]
    pub fn note_end(&mut self, is_last: bool) {
        self.under_way -= usize::from(is_last);
        self.is_silent = false;
    }

    #[inline]
    pub fn note_arrival(&mut self) {
        self.greeting = Greeting::Answered;
    }

    pub fn note_greeting(&mut self, outcome: Result<(), String>) {
        match outcome {
            Ok(()) => {
                (self.greeting, self.cause, self.is_silent) = (Greeting::Answered, None, false)
            }
            Err(cause) if self.is_greeting() => {
                (self.greeting, self.cause) = (Greeting::Failed, Some(cause));
            }
            Err(_) => {}
        }
    }

    pub fn is_greeting(&self) -> bool {
        !matches!(self.greeting, Greeting::Unasked | Greeting::Answered)
    }

    pub fn check(&mut self) -> Finding {
        let is_waiting = self.under_way > 0 || self.is_greeting();
        let is_in_use = std::mem::take(&mut self.is_in_use);
        self.lacks_receipt |= is_in_use;
        if std::mem::replace(&mut self.is_silent, is_waiting) && is_waiting {
            Finding::Silent
        } else if self.awaits_receipt {
            Finding::NoReceipt
        } else if self.lacks_receipt && !is_in_use && !is_waiting {
            Finding::Unconfirmed
        } else {
            Finding::Well
        }
    }
}
