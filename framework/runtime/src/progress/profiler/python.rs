//! Asks a Python interpreter in this process which line it is running, through its stable ABI.

use std::ffi::{CStr, c_char, c_int, c_void};

use mortise_link::profile::Caller;

type Object = *mut c_void;

/// Functions of Python 3.9 and later. Each field has the type of the function that `find` names.
#[derive(Clone, Copy)]
pub(super) struct Interpreter {
    is_initialized: unsafe extern "C" fn() -> c_int,
    acquire: unsafe extern "C" fn() -> c_int,
    release: unsafe extern "C" fn(c_int),
    frame: unsafe extern "C" fn() -> Object,
    code: unsafe extern "C" fn(Object) -> Object,
    line: unsafe extern "C" fn(Object) -> c_int,
    attribute: unsafe extern "C" fn(Object, *const c_char) -> Object,
    encode: unsafe extern "C" fn(Object) -> Object,
    bytes: unsafe extern "C" fn(Object) -> *const c_char,
    clear_error: unsafe extern "C" fn(),
    let_go: unsafe extern "C" fn(Object),
}

/// # Safety
/// `F` is a pointer to a function of the type that `name` has.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name ends in a zero, and the rest is the contract above.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

impl Interpreter {
    pub fn find() -> Option<Self> {
        // SAFETY: see the fields.
        unsafe {
            Some(Self {
                is_initialized: function(c"Py_IsInitialized")?,
                acquire: function(c"PyGILState_Ensure")?,
                release: function(c"PyGILState_Release")?,
                frame: function(c"PyEval_GetFrame")?,
                code: function(c"PyFrame_GetCode")?,
                line: function(c"PyFrame_GetLineNumber")?,
                attribute: function(c"PyObject_GetAttrString")?,
                encode: function(c"PyUnicode_EncodeFSDefault")?,
                bytes: function(c"PyBytes_AsString")?,
                clear_error: function(c"PyErr_Clear")?,
                let_go: function(c"Py_DecRef")?,
            })
        }
    }

    /// The address of this thread's code object, and its line.
    pub fn position(self) -> Option<(usize, u32)> {
        self.with_frame(|code, line| {
            // SAFETY: `with_frame` holds the lock, and gives us a reference.
            unsafe { (self.let_go)(code) };
            (code.addr(), line)
        })
    }

    /// The same in words. It keeps the code object for good, so that no other gets its address.
    pub fn describe(self) -> Option<Caller> {
        // SAFETY: `with_frame` holds the lock.
        self.with_frame(|code, line| unsafe {
            let [file, function] = [c"co_filename", c"co_name"].map(|name| self.text(code, name));
            Caller::Python { file, line, function }
        })
    }

    /// Gives `read` a new reference to the running code, and the line, under the interpreter's lock.
    fn with_frame<R>(self, read: impl FnOnce(Object, u32) -> R) -> Option<R> {
        // SAFETY: any thread may take the lock of an initialised interpreter, even one that has it.
        unsafe {
            ((self.is_initialized)() != 0).then_some(())?;
            let state = (self.acquire)();
            let frame = Some((self.frame)()).filter(|frame| !frame.is_null());
            let answer = frame.map(|it| read((self.code)(it), (self.line)(it).max(0) as u32));
            (self.release)(state);
            answer
        }
    }

    /// # Safety
    /// The caller holds the interpreter's lock, and a reference to `object`.
    unsafe fn text(self, object: Object, name: &CStr) -> String {
        // SAFETY: by the contract above. `Py_DecRef` takes null, and the others are not given it.
        unsafe {
            let text = (self.attribute)(object, name.as_ptr());
            let encoded = if text.is_null() { text } else { (self.encode)(text) };
            (self.let_go)(text);
            if encoded.is_null() {
                (self.clear_error)();
                return String::new();
            }
            let copy = CStr::from_ptr((self.bytes)(encoded)).to_string_lossy().into_owned();
            (self.let_go)(encoded);
            copy
        }
    }
}
