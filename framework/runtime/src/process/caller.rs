//! Who has made a call that came at a wrong time.

use std::ffi::{CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mortise_plugin::raw::Header;

use super::single_instance::own_file;
use super::sys::file_at;

/// The file of the plugin whose code has called this library, if a plugin's has. A signal handler or
/// a profiler may interrupt a component too, so only the nearest caller counts.
#[cold]
pub fn calling_plugin() -> Option<PathBuf> {
    let (mut frames, own) = ([std::ptr::null_mut(); 24], own_file()?);
    // SAFETY: `frames` has that length.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let mut files = frames[..count as usize].iter().filter_map(|frame| file_at(*frame));
    files.find(|file| *file != own).filter(|file| is_plugin(file))
}

fn is_plugin(file: &Path) -> bool {
    let names = [file.as_os_str().as_bytes(), Header::SYMBOL.as_bytes()].map(CString::new);
    let [Ok(name), Ok(symbol)] = names else { return false };
    // SAFETY: this loads nothing, and only takes the address of a symbol.
    let header = unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() {
            return false;
        }
        let header = libc::dlsym(library, symbol.as_ptr());
        libc::dlclose(library);
        header
    };
    let name = file.file_name().unwrap_or_default().as_bytes();
    file_at(header).as_deref() == Some(file)
        || name.starts_with(b"mca_")
        || name.starts_with(b"libmca_")
}
