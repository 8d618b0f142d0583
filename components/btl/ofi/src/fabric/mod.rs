//! libfabric's objects, owned.
//!
//! Invariants:
//! F1. A `Handle` points to an open object, whose struct starts with a `fid` and whose tables have
//!     all the functions that `ffi` names.
//! F2. An object is closed before those that it was made from. Fields drop in order, so that is
//!     the order of the fields. Regions that are bound to the endpoint are closed before it.

pub mod environment;
pub mod ffi;
mod files;
mod memory;
mod nearest;
mod operation;
mod provider;

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;
use std::ptr;
use std::rc::Rc;

use mortise_sdk::{Error, Host, Peer, Result};

use ffi::*;
pub use memory::{Pool, Region, random};
pub use operation::{AtomicWords, Local, Operation, Target, atomic_op};
pub use provider::{Place, Provider};

/// The longest name of an endpoint.
const MAX_NAME: usize = 256;

struct Handle<T>(*mut T);

impl<T> Handle<T> {
    /// Runs a function that makes an object.
    fn open(
        library: &Functions,
        name: &str,
        make: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self> {
        let mut object = ptr::null_mut();
        library.check(name, make(&mut object)).map(|()| Self(object))
    }

    fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    fn bind<U>(&self, other: &Handle<U>, flags: u64) -> c_int {
        // SAFETY: F1.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) }
    }

    /// # Safety
    /// `argument` is what `command` takes.
    unsafe fn control(&self, command: c_int, argument: *mut c_void) -> c_int {
        // SAFETY: F1, and by the contract above.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) }
    }

    fn enable(&self) -> c_int {
        // SAFETY: the command takes no argument.
        unsafe { self.control(FI_ENABLE, ptr::null_mut()) }
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: F1, F2.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// Shared by the endpoint and each registered region, since a region may outlive the endpoint.
struct Domain {
    handle: Handle<fid_domain>,
    fabric: Handle<fid_fabric>,
    provider: Provider,
}

/// A completion: what has ended, and its length or why it failed.
pub struct CqEntry {
    pub subject: Subject,
    pub outcome: Result<usize, String>,
}

pub enum Subject {
    /// The operation with this number.
    Operation(usize),
    Greeting(Peer),
    /// An error of the whole endpoint.
    Endpoint,
}

pub struct Endpoint {
    /// `None` once it is closed.
    handle: Option<Handle<fid_ep>>,
    sm2_file: Option<files::Sm2File>,
    address_vector: Handle<fid_av>,
    queue: Handle<fid_cq>,
    domain: Rc<Domain>,
    library: Functions,
    /// The provider's scratch space for each operation, by its number.
    contexts: Vec<fi_context2>,
    /// The same for greetings, by its address. They have no numbers, since one may never end.
    greetings: BTreeMap<usize, (Peer, Box<fi_context2>)>,
    registers_local: bool,
    wait_fd: Option<i32>,
}

impl Endpoint {
    /// An endpoint for operations with numbers below `operations`.
    pub fn open(
        provider: Provider,
        host: &Host,
        operations: usize,
        register_local: bool,
    ) -> Result<Self> {
        let (library, info, none) = (provider.library(), provider.info, ptr::null_mut());
        let sm2_file = (provider.name == "sm2").then(files::Sm2File::hold).flatten();
        // SAFETY: F1; `info` lives as long as `provider`, and zero is the default of each attribute.
        unsafe {
            let fabric = Handle::open(&library, "fi_fabric", |out| {
                (library.fabric)((*info).fabric_attr, out, none)
            })?;
            let handle = Handle::open(&library, "fi_domain", |out| {
                ((*(*fabric.0).ops).domain)(fabric.0, info, out, none)
            })?;
            let (raw, ops) = (handle.0, &*(*handle.0).ops);
            let domain = Rc::new(Domain { handle, fabric, provider });

            let open_queue = |wait_obj| {
                let (size, format) = (2 * operations, FI_CQ_FORMAT_MSG);
                let mut wanted = fi_cq_attr { size, format, wait_obj, ..std::mem::zeroed() };
                Handle::open(&library, "fi_cq_open", |out| {
                    (ops.cq_open)(raw, &mut wanted, out, none)
                })
            };
            let waking = domain.provider.can_wake().then(|| open_queue(FI_WAIT_FD).ok()).flatten();
            let mut wait_fd: c_int = -1;
            let get_wait = |it: &Handle<_>| it.control(FI_GETWAIT, (&raw mut wait_fd).cast()) == 0;
            let waits = waking.as_ref().is_some_and(get_wait);
            let queue = waking.map_or_else(|| open_queue(FI_WAIT_NONE), Ok)?;

            let r#type = (*(*info).domain_attr).av_type;
            let mut wanted =
                fi_av_attr { r#type, count: host.peer_count() as usize, ..std::mem::zeroed() };
            let address_vector = Handle::open(&library, "fi_av_open", |out| {
                (ops.av_open)(raw, &mut wanted, out, none)
            })?;

            let handle =
                Handle::open(&library, "fi_endpoint", |out| (ops.endpoint)(raw, info, out, none))?;
            library.check("fi_ep_bind", handle.bind(&address_vector, 0))?;
            library.check("fi_ep_bind", handle.bind(&queue, FI_TRANSMIT | FI_RECV))?;
            if domain.provider.name == "shm" {
                let name = files::removable_name(host)?;
                let (setname, len) = ((*(*handle.0).cm).setname, name.count_bytes() + 1);
                library.check("fi_setname", setname(handle.fid(), name.as_ptr(), len))?;
            }
            library.check("fi_enable", handle.enable())?;
            Ok(Self {
                handle: Some(handle),
                sm2_file,
                greetings: BTreeMap::new(),
                address_vector,
                queue,
                registers_local: register_local || domain.provider.mr_mode & FI_MR_LOCAL != 0,
                domain,
                library,
                contexts: (0..operations).map(|_| fi_context2 { internal: [0; _] }).collect(),
                wait_fd: (waits && wait_fd >= 0).then_some(wait_fd),
            })
        }
    }

    pub fn provider(&self) -> &Provider {
        &self.domain.provider
    }

    fn handle(&self) -> Result<&Handle<fid_ep>> {
        self.handle.as_ref().ok_or_else(|| Error::other("btl/ofi was used after the job's end"))
    }

    /// Abandons all operations. The provider removes its files, if it has any.
    pub fn close(&mut self) {
        self.handle = None;
        self.sm2_file = None;
    }

    pub fn is_closed(&self) -> bool {
        self.handle.is_none()
    }

    /// Readable when the provider has work, after `may_sleep` has agreed.
    pub fn wait_object(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the descriptor is the queue's, and open for as long as that is.
        self.wait_fd.map(|number| unsafe { BorrowedFd::borrow_raw(number) })
    }

    /// What peers pass to `insert`.
    pub fn name(&self) -> Result<Vec<u8>> {
        let (mut name, mut len) = (vec![0; MAX_NAME], MAX_NAME);
        let handle = self.handle()?;
        // SAFETY: F1, and `name` has `len` bytes.
        let result =
            unsafe { ((*(*handle.0).cm).getname)(handle.fid(), name.as_mut_ptr(), &mut len) };
        name.truncate(len);
        self.library.check("fi_getname", result).map(|()| name)
    }

    /// The number by which to address another endpoint of the same provider and address format.
    pub fn insert(&self, name: &[u8]) -> Result<u64> {
        // The provider is told no length, and a damaged address record may hold too short a name.
        let name = [name, &[0; MAX_NAME]].concat();
        let (table, mut address) = (self.address_vector.0, FI_ADDR_UNSPEC);
        // SAFETY: F1, and `name` is terminated and as long as any address.
        let inserted = unsafe {
            ((*(*table).ops).insert)(table, name.as_ptr(), 1, &mut address, 0, ptr::null_mut())
        };
        self.library.check("fi_av_insert", inserted)?;
        (inserted == 1)
            .then_some(address)
            .ok_or_else(|| Error::other("libfabric refused an address"))
    }

    /// Lets the provider work, and passes on some of the operations that have ended.
    pub fn progress(&mut self, mut ended: impl FnMut(CqEntry)) -> Result<()> {
        // SAFETY: F1; zero is valid for both kinds of entry, and the queue writes no more than fit.
        unsafe {
            let (queue, ops) = (self.queue.0, &*(*self.queue.0).ops);
            let mut entries: [fi_cq_msg_entry; 16] = std::mem::zeroed();
            match (ops.read)(queue, entries.as_mut_ptr(), entries.len()) {
                count @ 0.. => entries[..count as usize].iter().for_each(|entry| {
                    ended(CqEntry {
                        subject: self.subject(entry.op_context),
                        outcome: Ok(entry.len),
                    });
                }),
                code if code == -FI_EAGAIN => {}
                code if code == -FI_EAVAIL => {
                    // The second entry is padding, in case a provider writes a later version's fields.
                    let mut entries: [fi_cq_err_entry; 2] = std::mem::zeroed();
                    self.library
                        .check("fi_cq_readerr", (ops.readerr)(queue, entries.as_mut_ptr(), 0))?;
                    let (code, subject) =
                        (entries[0].err.abs(), self.subject(entries[0].op_context));
                    // A connection that closes cancels the provider's own receives.
                    if code != FI_ECANCELED || !matches!(subject, Subject::Endpoint) {
                        ended(CqEntry { subject, outcome: Err(self.library.error_text(code)) });
                    }
                }
                code => self.library.check("fi_cq_read", code)?,
            }
        }
        Ok(())
    }

    #[inline]
    fn subject(&mut self, context: *mut fi_context2) -> Subject {
        let offset = context.addr().wrapping_sub(self.contexts.as_ptr().addr());
        match offset / size_of::<fi_context2>() {
            number if number < self.contexts.len() => Subject::Operation(number),
            _ => (self.greetings.remove(&context.addr()))
                .map_or(Subject::Endpoint, |(peer, _)| Subject::Greeting(peer)),
        }
    }

    /// Whether the provider is idle. If so, `wait_object` tells when that changes.
    pub fn may_sleep(&self) -> bool {
        let fabric = self.domain.fabric.0;
        // SAFETY: F1, and the queue has a wait object.
        let try_wait = || unsafe { ((*(*fabric).ops).trywait)(fabric, &mut self.queue.fid(), 1) };
        self.wait_fd.is_none() || try_wait() as isize != -FI_EAGAIN
    }
}
