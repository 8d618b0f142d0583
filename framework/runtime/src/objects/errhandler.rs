//! Error handlers, and the codes that a program is given for errors.
//!
//! | Code | Meaning |
//! |---|---|
//! | up to 62 | A class of the standard |
//! | `0x2000 \| n << 6 \| class` | One error of that class, whose text is kept as number `n` |
//! | above `0x3fff` | A class or a code that the program added |

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mortise_abi::Class;
use mortise_plugin::{Error, Result};
use parking_lot::Mutex;

use crate::objects::ObjectKind;

#[derive(Clone)]
pub enum ErrorHandler {
    /// Ends the job.
    Fatal,
    /// Ends the processes of the object, which takes the job with them.
    Abort,
    Return,
    User(Arc<UserHandler>),
}

pub struct UserHandler {
    pub kind: ObjectKind,
    /// Takes the number by which the program knows the object, and the error's code. Returns the
    /// code that the failed call is to return.
    pub call: Box<dyn Fn(i32, i32) -> i32 + Send + Sync>,
}

impl ErrorHandler {
    /// Refuses a handler that was made for another kind of object.
    pub fn check(&self, kind: ObjectKind) -> Result<()> {
        match self {
            Self::User(user) if user.kind != kind => Err(Class::ERRHANDLER
                .error(format!("errhandler was made for a {}, not for a {kind}", user.kind))),
            _ => Ok(()),
        }
    }
}

/// `MPI_ERR_LASTCODE`.
const LAST_PREDEFINED: i32 = 0x3fff;
const DETAILED: i32 = 0x2000;
const CLASS_BITS: u32 = 6;
/// How many of the latest errors keep their text.
const KEPT_TEXTS: usize = 128;

struct Added {
    /// Its own number, if it is a class.
    class: i32,
    text: Vec<u8>,
}

/// The error codes of a process, which any thread may use.
#[derive(Default)]
pub struct ErrorCodes {
    recent: Mutex<BTreeMap<usize, (i32, String)>>,
    issued: AtomicUsize,
    added: Mutex<BTreeMap<i32, Added>>,
}

impl ErrorCodes {
    pub const fn new() -> Self {
        Self {
            recent: Mutex::new(BTreeMap::new()),
            issued: AtomicUsize::new(0),
            added: Mutex::new(BTreeMap::new()),
        }
    }

    /// A code for `error`, from which [`text`](Self::text) gives back `text`.
    pub fn issue(&self, error: &Error, text: String) -> i32 {
        let class = Class::of(error);
        // Programs compare with MPI_ERR_IN_STATUS directly, and know their callbacks' own codes.
        if class == Class::IN_STATUS || error.code() > Class::ABI.number() {
            return error.code();
        }
        let number = self.issued.fetch_add(1, Relaxed) % KEPT_TEXTS;
        let code = DETAILED | (number as i32) << CLASS_BITS | class.number();
        self.recent.lock().insert(number, (code, text));
        code
    }

    fn standard_class(code: i32) -> Option<Class> {
        let detailed = (DETAILED..=LAST_PREDEFINED).contains(&code);
        Class::from_number(if detailed { code % (1 << CLASS_BITS) } else { code })
    }

    pub fn class(&self, code: i32) -> Result<i32> {
        let added = || self.added.lock().get(&code).map(|added| added.class);
        Self::standard_class(code).map(Class::number).or_else(added).ok_or_else(|| unknown(code))
    }

    pub fn text(&self, code: i32) -> Result<Vec<u8>> {
        let Some(class) = Self::standard_class(code) else {
            let added = self.added.lock();
            return added.get(&code).map(|added| added.text.clone()).ok_or_else(|| unknown(code));
        };
        let recent = self.recent.lock();
        let detail = recent.values().find(|(issued, _)| *issued == code);
        Ok(format!("{class}: {}", detail.map_or(class.meaning(), |(_, text)| text)).into())
    }

    /// The value of `MPI_LASTUSEDCODE`: the largest class.
    pub fn last_class(&self) -> i32 {
        let added = self.added.lock();
        let last = added.iter().rev().find(|(code, added)| **code == added.class);
        last.map_or(LAST_PREDEFINED, |(code, _)| *code)
    }

    pub fn add_class(&self) -> i32 {
        self.add(None)
    }

    pub fn add_code(&self, class: i32) -> Result<i32> {
        if self.class(class).ok() != Some(class) || class == Class::SUCCESS.number() {
            return Err(
                Class::ARG.error(format!("errorclass is {class}, but that is no error class"))
            );
        }
        Ok(self.add(Some(class)))
    }

    fn add(&self, class: Option<i32>) -> i32 {
        let mut added = self.added.lock();
        let code = added.last_key_value().map_or(LAST_PREDEFINED, |(code, _)| *code) + 1;
        added.insert(code, Added { class: class.unwrap_or(code), text: Vec::new() });
        code
    }

    /// Gives an added class or code its text. An empty one is the same as none.
    pub fn set_text(&self, code: i32, text: Vec<u8>) -> Result<()> {
        self.added.lock().get_mut(&code).ok_or_else(|| not_added(code))?.text = text;
        Ok(())
    }

    pub fn remove_class(&self, class: i32) -> Result<()> {
        self.remove(class, true)
    }

    pub fn remove_code(&self, code: i32) -> Result<()> {
        self.remove(code, false)
    }

    fn remove(&self, code: i32, is_class: bool) -> Result<()> {
        let mut all = self.added.lock();
        let added = all.get(&code).ok_or_else(|| not_added(code))?;
        let fault = if (added.class == code) != is_class {
            if is_class { "it is a code, not a class" } else { "it is a class, not a code" }
        } else if !added.text.is_empty() {
            "it still has a string"
        } else if all.iter().any(|(other, added)| *other != code && added.class == code) {
            "it still has codes"
        } else {
            all.remove(&code);
            return Ok(());
        };
        Err(Class::ARG.error(format!("error {code} cannot be removed: {fault}")))
    }
}

fn unknown(code: i32) -> Error {
    Class::ARG.error(format!("errorcode is {code}, but no error has that code"))
}

fn not_added(code: i32) -> Error {
    Class::ARG.error(format!("error {code} is not a class or a code that the program added"))
}
