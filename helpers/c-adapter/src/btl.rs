//! btl: move bytes to one peer. A transport never waits; the host polls it.
//!
//! - Frames to one peer arrive whole, once and in order, whatever their client.
//! - A callback with `accepted` may leave it false, which means "not now": nothing happened, and
//!   the client tries again. When there is room, wake it by the descriptor or `mortise_wake`.
//! - A frame that was accepted, and that the transport has room for, leaves without another call.
//! - An error ends the job, except from `reach` and `register_memory`. `put`, `get` and `pull` may
//!   decline a peer whose memory is closed to them.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::rc::Rc;

use mortise_sdk::btl::{self, Abilities, Atomic, Btl, BtlRef, Client, Completion, Delivery, Done};
use mortise_sdk::btl::{Limits, Payload, Registration, Remote};
use mortise_sdk::plugin::{ComponentRef, ParamSpec};
use mortise_sdk::{Buffer, Error, Peer, Result};

use crate::buffer::Bytes;
use crate::component::{self, Base, Create, Declaration, Guard, Instance};
use crate::error::misuse;

/// `send_bulk` or `receive_bulk`. The buffer lives until `done` is reported.
pub type Bulk = Option<
    unsafe extern "C-unwind" fn(
        component: *mut c_void,
        peer: Peer,
        name: u64,
        buffer: Buffer,
        done: Completion,
        accepted: &mut bool,
    ) -> Option<Error>,
>;

/// `put` or `get`. `local` is contiguous, and lives until `done` is reported.
pub type Rdma = Option<
    unsafe extern "C-unwind" fn(
        component: *mut c_void,
        local: Buffer,
        remote: Remote,
        key: Bytes,
        done: Completion,
        accepted: &mut bool,
    ) -> Option<Error>,
>;

/// It needs `limits`, `reach`, `send` and `poll`, and the callbacks of the abilities that it claims.
#[repr(C)]
pub struct BtlComponent {
    pub base: Base,
    /// What it offers. It is asked once, after `open`.
    pub limits: Option<unsafe extern "C-unwind" fn(component: *mut c_void) -> Limits>,
    /// What peers get from `mortise_card`. The bytes are copied when it returns.
    pub card: Option<unsafe extern "C-unwind" fn(component: *mut c_void) -> Bytes>,
    /// Prepares to send to `peer`, or declines; both ends must answer alike. Frames from `peer`
    /// may arrive first.
    pub reach:
        Option<unsafe extern "C-unwind" fn(component: *mut c_void, peer: Peer) -> Option<Error>>,
    /// Sends a frame made of `header` and then `payload`. Both are free again on return.
    pub send: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            peer: Peer,
            client: Client,
            header: Bytes,
            payload: Buffer,
            accepted: &mut bool,
        ) -> Option<Error>,
    >,
    /// Does pending work, and hands `to` the next frame or completion if there is one. It sets
    /// `moved` if there was, or if a transfer came further.
    pub poll: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            to: &mut Delivery<'_>,
            moved: &mut bool,
        ) -> Option<Error>,
    >,
    /// Whether all that it accepted will arrive even if it is never polled again. By default, yes.
    pub is_flushed: Option<unsafe extern "C-unwind" fn(component: *mut c_void) -> bool>,
    /// A descriptor that is readable whenever `poll` has work, or -1. It is asked once.
    pub descriptor: Option<unsafe extern "C-unwind" fn(component: *mut c_void) -> c_int>,
    /// Whether the host may sleep until the descriptor or the doorbell wakes it. By default, yes.
    pub may_sleep: Option<unsafe extern "C-unwind" fn(component: *mut c_void) -> bool>,
    /// This process needs nothing more from its peers, so from now on losing one is no error.
    pub leave: Option<unsafe extern "C-unwind" fn(component: *mut c_void)>,
    /// As `leave`, for one peer of another job, whose segments the btl is to release.
    pub part_from: Option<unsafe extern "C-unwind" fn(component: *mut c_void, peer: Peer)>,
    /// Names a buffer that `peer` will fill with one `send_bulk` of the same length and client.
    pub receive_bulk: Bulk,
    /// Sends to the buffer that `peer` has named. It keeps no order with anything else.
    pub send_bulk: Bulk,
    /// Opens memory to the peers. `id` is for `deregister`; `key` is for them, and is copied when
    /// this returns.
    pub register_memory: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            address: *mut c_void,
            len: usize,
            id: &mut u64,
            key: &mut Bytes,
        ) -> Option<Error>,
    >,
    pub deregister:
        Option<unsafe extern "C-unwind" fn(component: *mut c_void, id: u64) -> Option<Error>>,
    /// `done` means that the data is there.
    pub put: Rdma,
    /// `done` means that the data is here.
    pub get: Rdma,
    /// `done` means that the integer is updated, and that its old value is here.
    pub atomic: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            atomic: &Atomic,
            remote: Remote,
            key: Bytes,
            done: Completion,
            accepted: &mut bool,
        ) -> Option<Error>,
    >,
    /// A `get` into any layout, after which the peer's btl reports `released`.
    pub pull: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            local: Buffer,
            remote: Remote,
            key: Bytes,
            done: Completion,
            released: Completion,
            accepted: &mut bool,
        ) -> Option<Error>,
    >,
}

/// Hands on a frame that has arrived. Its bytes are free again on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_deliver(
    to: &mut Delivery<'_>,
    from: Peer,
    client: Client,
    frame: *const c_void,
    len: usize,
) -> Option<Error> {
    // SAFETY: A1.
    to.frame(from, client, unsafe { crate::items(frame.cast(), len) }).err()
}

/// Reports, once, that a transfer no longer uses its buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_complete(
    to: &mut Delivery<'_>,
    peer: Peer,
    done: Completion,
) -> Option<Error> {
    // SAFETY: A1.
    to.done(unsafe { Done::new(peer, done) }).err()
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_btl_register(create: Create) {
    component::register::<BtlComponent>(create);
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_btl_create(
    declaration: &'static BtlComponent,
    guard: Guard,
) -> ComponentRef {
    component::create(declaration, guard)
}

impl Declaration for BtlComponent {
    type Framework = btl::Framework;

    fn base(&self) -> &Base {
        &self.base
    }

    fn validate(&self) -> Result<Vec<ParamSpec>> {
        component::require(&[
            ("limits", self.limits.is_some()),
            ("reach", self.reach.is_some()),
            ("send", self.send.is_some()),
            ("poll", self.poll.is_some()),
        ])?;
        Ok(Vec::new())
    }

    fn module(&'static self, instance: Rc<Instance>) -> Result<BtlRef> {
        let limits = self.limits.expect("`validate` comes first");
        // SAFETY: A1.
        let limits = instance.enter("limits", |this| unsafe { limits(this) })?;
        let lacking = format!("{} lacks a callback for its abilities", instance.host.label);
        self.covers(limits.abilities).map_err(|it| Error::other(lacking).because(it.message()))?;
        Ok(BtlRef::new(Transport { declaration: self, instance, limits }))
    }
}

impl BtlComponent {
    fn covers(&self, abilities: Abilities) -> Result<()> {
        use Abilities as A;
        let lacks = |ability| !abilities.has(ability);
        let lacks_rdma = [A::PUT, A::GET, A::ATOMICS, A::PULL].into_iter().all(lacks);
        component::require(&[
            ("receive_bulk", lacks(A::BULK) || self.receive_bulk.is_some()),
            ("send_bulk", lacks(A::BULK) || self.send_bulk.is_some()),
            ("register_memory", lacks_rdma || self.register_memory.is_some()),
            ("deregister", lacks_rdma || self.deregister.is_some()),
            ("put", lacks(A::PUT) || self.put.is_some()),
            ("get", lacks(A::GET) || self.get.is_some()),
            ("atomic", lacks(A::ATOMICS) || self.atomic.is_some()),
            ("pull", lacks(A::PULL) || self.pull.is_some()),
        ])
    }
}

struct Transport {
    declaration: &'static BtlComponent,
    instance: Rc<Instance>,
    limits: Limits,
}

/// Calls a callback that can fail. After `=>` comes the flag that it sets, which is then the result.
macro_rules! forward {
    ($this:ident.$name:ident($($argument:expr),*) => $flag:ident) => {{
        let mut $flag = false;
        forward!($this.$name($($argument,)* &mut $flag)).map(|()| $flag)
    }};
    ($this:ident.$name:ident($($argument:expr),*)) => {
        match $this.declaration.$name {
            Some(callback) => $this.instance.try_enter(stringify!($name), |component| {
                // SAFETY: A1, and the arguments are as the method's own contract says.
                unsafe { callback(component, $($argument),*) }
            }),
            None => Err($this.lacks(stringify!($name))),
        }
    };
}

/// Calls an optional callback that cannot fail. `None` if there is none.
macro_rules! ask {
    ($this:ident.$name:ident($($argument:expr),*)) => {
        $this.declaration.$name.and_then(|callback| {
            $this.instance.enter_or_abort(stringify!($name), |component| {
                // SAFETY: A1.
                unsafe { callback(component, $($argument),*) }
            })
        })
    };
}

impl Transport {
    #[cold]
    fn lacks(&self, name: &str) -> Error {
        misuse(format!("{} was asked for `{name}`, which it lacks", self.instance.host.label))
    }
}

impl Btl for Transport {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        // SAFETY: A1.
        ask!(self.card()).map(|card| unsafe { card.to_vec() }).unwrap_or_default()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        forward!(self.reach(peer))
    }

    fn send(&mut self, to: Peer, client: Client, header: &[u8], payload: &Payload) -> Result<bool> {
        // SAFETY: a payload is a transparent wrapper of a buffer.
        let payload = unsafe { *ptr::from_ref(payload).cast::<Buffer>() };
        forward!(self.send(to, client, header.into(), payload) => accepted)
    }

    fn poll(&mut self, to: &mut Delivery<'_>) -> Result<bool> {
        forward!(self.poll(to) => moved)
    }

    fn is_flushed(&mut self) -> bool {
        ask!(self.is_flushed()).unwrap_or(true)
    }

    fn descriptor(&mut self) -> Option<i32> {
        ask!(self.descriptor()).filter(|descriptor| *descriptor >= 0)
    }

    fn may_sleep(&mut self) -> Result<bool> {
        Ok(ask!(self.may_sleep()).unwrap_or(true))
    }

    fn leave(&mut self) {
        ask!(self.leave());
    }

    fn part_from(&mut self, peer: Peer) {
        ask!(self.part_from(peer));
        self.instance.host.doorbells.borrow_mut().remove(peer);
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        forward!(self.receive_bulk(peer, name, *buffer, done) => accepted)
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        forward!(self.send_bulk(peer, name, *buffer, done) => accepted)
    }

    unsafe fn register(&mut self, address: *mut u8, len: usize) -> Result<Registration> {
        let (mut id, mut key) = (0, Bytes::from(&[][..]));
        forward!(self.register_memory(address.cast(), len, &mut id, &mut key))?;
        // SAFETY: A1.
        Ok(Registration { id, key: unsafe { key.to_vec() }.into_iter().collect() })
    }

    fn deregister(&mut self, id: u64) -> Result<()> {
        forward!(self.deregister(id))
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        forward!(self.put(*local, remote, key.into(), done) => accepted)
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        forward!(self.get(*local, remote, key.into(), done) => accepted)
    }

    unsafe fn atomic(
        &mut self,
        atomic: &Atomic,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        forward!(self.atomic(atomic, remote, key.into(), done) => accepted)
    }

    unsafe fn pull(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
        released: Completion,
    ) -> Result<bool> {
        forward!(self.pull(*local, remote, key.into(), done, released) => accepted)
    }
}
