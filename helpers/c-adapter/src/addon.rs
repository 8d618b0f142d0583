//! addon: watch a program's messages, and watch or replace its collectives.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::rc::Rc;

use libc::FILE;
use mortise_sdk::addon::{self, Addon, AddonRef, Observer, ObserverRef, Opened};
use mortise_sdk::coll::CollRef;
use mortise_sdk::plugin::{ComponentRef, ParamSpec};
use mortise_sdk::pml::{self, Envelope, MessageId, PmlRef, PmlWrapper, Receipt};
use mortise_sdk::pml::{ReceiveRequest, SendRequest};
use mortise_sdk::{Buffer, Class, Error, Peer, RequestId, Result};

use crate::buffer::Bytes;
use crate::coll::{self, Run};
use crate::component::{self, Base, Create, Declaration, Guard, Instance};

/// Every callback is optional.
#[repr(C)]
pub struct AddonComponent {
    pub base: Base,
    /// Is offered each collective before selection. It runs the call, or has `mortise_pass_down` do so.
    pub collective: Run,
    /// A send starts. `request` is 0 if it has already ended, and `completed` will not follow.
    pub sending: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            request: RequestId,
            to: Peer,
            envelope: &Envelope,
            data: Buffer,
        ),
    >,
    /// A receive is posted.
    pub receiving: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            request: RequestId,
            pattern: &Envelope,
            into: Buffer,
        ),
    >,
    /// A send or a receive has ended.
    pub completed: Option<
        unsafe extern "C-unwind" fn(component: *mut c_void, request: RequestId, receipt: &Receipt),
    >,
    /// What this rank has to tell at MPI_Finalize. The bytes are copied when it returns.
    pub report: Option<unsafe extern "C-unwind" fn(component: *mut c_void) -> Bytes>,
    /// Takes every rank's report on rank 0. What it prints to `summary` is shown to the user.
    pub conclude: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            reports: *const Bytes,
            count: usize,
            summary: *mut FILE,
        ) -> Option<Error>,
    >,
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_addon_register(create: Create) {
    component::register::<AddonComponent>(create);
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_addon_create(
    declaration: &'static AddonComponent,
    guard: Guard,
) -> ComponentRef {
    component::create(declaration, guard)
}

impl Declaration for AddonComponent {
    type Framework = addon::Framework;

    fn base(&self) -> &Base {
        &self.base
    }

    fn validate(&self) -> Result<Vec<ParamSpec>> {
        Ok(Vec::new())
    }

    fn module(&'static self, instance: Rc<Instance>) -> Result<AddonRef> {
        Ok(AddonRef::new(Hooks { declaration: self, instance }))
    }
}

#[derive(Clone)]
struct Hooks {
    declaration: &'static AddonComponent,
    instance: Rc<Instance>,
}

impl Hooks {
    fn sending(&self, request: RequestId, to: Peer, envelope: &Envelope, data: &Buffer) {
        if let Some(hook) = self.declaration.sending {
            // SAFETY: A1.
            let call = |this| unsafe { hook(this, request, to, envelope, *data) };
            self.instance.enter_or_abort("sending", call);
        }
    }

    fn receiving(&self, request: &ReceiveRequest) {
        if let Some(hook) = self.declaration.receiving {
            // SAFETY: A1.
            let call =
                |it| unsafe { hook(it, request.id(), request.envelope(), *request.buffer()) };
            self.instance.enter_or_abort("receiving", call);
        }
    }
}

impl Addon for Hooks {
    fn wrap(&self, component: Opened) -> Opened {
        if self.declaration.sending.is_none() && self.declaration.receiving.is_none() {
            return component;
        }
        component.wrap::<pml::Framework>(|inner| PmlRef::wrapping(Watched(inner, self.clone())))
    }

    fn collectives(&self) -> Option<CollRef> {
        self.declaration.collective.map(|run| coll::layer(Some(run), self.instance.clone()))
    }

    fn observer(&self) -> Option<ObserverRef> {
        self.declaration.completed.map(|_| ObserverRef::new(self.clone()))
    }

    fn report(&self) -> Result<Vec<u8>> {
        let Some(report) = self.declaration.report else { return Ok(Vec::new()) };
        // SAFETY: A1.
        unsafe { Ok(self.instance.enter("report", |this| report(this))?.to_vec()) }
    }

    fn conclude(&self, reports: Vec<Vec<u8>>) -> Result<String> {
        let Some(conclude) = self.declaration.conclude else { return Ok(String::new()) };
        let reports: Vec<Bytes> = reports.iter().map(|report| report[..].into()).collect();
        // SAFETY: A1.
        let call = |this, file| unsafe { conclude(this, reports.as_ptr(), reports.len(), file) };
        printed_by(|file| self.instance.try_enter("conclude", |this| call(this, file)))
    }
}

impl Observer for Hooks {
    fn completed(&self, request: RequestId, receipt: &Receipt) {
        if let Some(hook) = self.declaration.completed {
            // SAFETY: A1.
            self.instance.enter_or_abort("completed", |it| unsafe { hook(it, request, receipt) });
        }
    }
}

struct Watched(PmlRef, Hooks);

impl PmlWrapper for Watched {
    fn inner(&self) -> &PmlRef {
        &self.0
    }

    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool> {
        // SAFETY: the same contract.
        let is_sent = unsafe { self.0.send_now(to, envelope, data) }?;
        if is_sent {
            self.1.sending(RequestId::DONE, to, envelope, data);
        }
        Ok(is_sent)
    }

    fn send(&mut self, to: Peer, request: SendRequest, synchronous: bool) -> Result<()> {
        self.1.sending(request.id(), to, request.envelope(), request.buffer());
        self.0.send(to, request, synchronous)
    }

    fn receive(&mut self, request: ReceiveRequest) -> Result<()> {
        self.1.receiving(&request);
        self.0.receive(request)
    }

    fn receive_claimed(&mut self, message: MessageId, request: ReceiveRequest) -> Result<()> {
        self.1.receiving(&request);
        self.0.receive_claimed(message, request)
    }
}

/// The text that `print` writes to the stream that it is given.
fn printed_by(print: impl FnOnce(*mut FILE) -> Result<()>) -> Result<String> {
    let (mut start, mut len) = (ptr::null_mut::<c_char>(), 0);
    // SAFETY: the two variables outlive the stream, whose text is ours to free once it is closed.
    unsafe {
        let file = libc::open_memstream(&raw mut start, &raw mut len);
        if file.is_null() {
            return Err(Class::no_memory("cannot open a stream for the summary"));
        }
        let printed = print(file);
        libc::fclose(file);
        let text = crate::text(start).into_owned();
        libc::free(start.cast());
        printed.map(|()| text)
    }
}
