//! The hooks that the loader calls.
//!
//! Invariant: the loader calls one hook at a time, before any thread exists or under its lock.

mod elf;
mod environment;
mod freestanding;
#[cfg(target_arch = "x86_64")]
mod leak_sanitizer;
mod search;
mod static_tls;
mod text;

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_long, c_uint};

use self::elf::LinkMap;
use self::environment::Environment;
use self::search::Search;
use self::static_tls::StaticTls;

/// The name is the one that was asked for, and no place in the loader's search.
const LA_SER_ORIG: c_uint = 1;
const LA_ACT_CONSISTENT: c_uint = 0;

struct State {
    search: Search,
    /// `None` once the libraries that the program starts with are loaded.
    static_tls: Option<StaticTls>,
    /// If it is among those libraries.
    #[cfg(target_arch = "x86_64")]
    leak_sanitizer: Option<&'static LinkMap>,
}

struct Shared(UnsafeCell<State>);

// SAFETY: by the invariant.
unsafe impl Sync for Shared {}

static STATE: Shared = Shared(UnsafeCell::new(State {
    search: Search::new(),
    static_tls: None,
    #[cfg(target_arch = "x86_64")]
    leak_sanitizer: None,
}));

fn with_state<R>(hook: impl FnOnce(&mut State) -> R) -> R {
    // SAFETY: by the invariant, and no hook calls this twice.
    hook(unsafe { &mut *STATE.0.get() })
}

type List = *const *const c_char;

/// glibc gives a constructor the arguments of `main`.
#[unsafe(link_section = ".init_array")]
#[used]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, List, List) = start;

unsafe extern "C" fn start(_: c_int, arguments: List, variables: List) {
    // SAFETY: these are the kernel's lists, and they are dropped before the program runs.
    let environment = unsafe { Environment::new(arguments, variables) };
    with_state(|state| {
        state.search.configure(&environment);
        state.static_tls = Some(StaticTls::new(environment));
    });
}

/// The first two versions agree in all that we use. On AArch64, a loader that has the second refuses
/// the first.
#[unsafe(no_mangle)]
extern "C" fn la_version(newest: c_uint) -> c_uint {
    if newest < 2 { 1 } else { 2 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    _: *mut usize,
    why: c_uint,
) -> *const c_char {
    // SAFETY: the loader passes a string.
    let name = unsafe { CStr::from_ptr(name) };
    with_state(|state| {
        let ours = match why {
            LA_SER_ORIG => state.search.for_request(name),
            _ => state.search.for_candidate(name),
        };
        ours.unwrap_or(name).as_ptr()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(object: *const LinkMap, _: c_long, _: *mut usize) -> c_uint {
    with_state(|state| {
        if let Some(static_tls) = &mut state.static_tls {
            // SAFETY: the loader passes an object that it has mapped, and never unloads these.
            let object = unsafe { &*object };
            static_tls.make_room_for(object);
            #[cfg(target_arch = "x86_64")]
            if leak_sanitizer::is_it(object) {
                state.leak_sanitizer = Some(object);
            }
        }
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(_: *mut usize, what: c_uint) {
    if what == LA_ACT_CONSISTENT {
        with_state(|state| state.static_tls = None);
        #[cfg(target_arch = "x86_64")]
        if let Some(library) = with_state(|state| state.leak_sanitizer.take()) {
            // SAFETY: the program's libraries are relocated, and none of their code has run.
            unsafe { leak_sanitizer::redirect(library) };
        }
    }
}
