//! A last word before a signal ends the process.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use mortise_simulator::memory::explain_fault;

/// It is told what was done wrong, if that was to touch a guarded buffer.
type LastWord = fn(Option<&str>);

static LAST_WORD: OnceLock<LastWord> = OnceLock::new();

/// If `last_word` returns, the signal takes its course.
pub(crate) fn on_signals(signals: &[c_int], last_word: LastWord) {
    LAST_WORD.get_or_init(|| last_word);
    for &signal in signals {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that the flags ask for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = handle as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESETHAND;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel has filled it in.
    let address = (signal == libc::SIGSEGV).then(|| unsafe { (*info).si_addr() }.addr());
    LAST_WORD.get().inspect(|last_word| last_word(address.and_then(explain_fault)));
    // SAFETY: it takes no pointers. The signal is blocked until we return, and has its default action.
    unsafe { libc::raise(signal) };
}
