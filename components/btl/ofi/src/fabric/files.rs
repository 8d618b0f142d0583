//! The files that providers keep in `/dev/shm`, and would leave there.

#![forbid(unsafe_code)]

use std::ffi::CString;
use std::fs::File;

use mortise_sdk::{Error, Host, Result};

/// A name for an endpoint of `shm`. It is also that of its file, which the launcher can then remove
/// after a crash.
pub fn removable_name(host: &Host) -> Result<CString> {
    let file = format!(".mortise-ofi-{:016x}", super::random()?);
    host.remove_on_failure(format!("/dev/shm/{file}").as_bytes());
    CString::new(format!("fi_ns://{file}")).map_err(Error::other)
}

/// A process's use of the one file that `sm2` has for a whole machine, and never removes. Its users
/// share a lock on the folder, and the last of them removes it.
pub struct Sm2File(File);

impl Sm2File {
    pub fn hold() -> Option<Self> {
        let folder = File::open("/dev/shm").ok()?;
        folder.lock_shared().ok().map(|()| Self(folder))
    }
}

impl Drop for Sm2File {
    fn drop(&mut self) {
        if self.0.unlock().is_ok() && self.0.try_lock().is_ok() {
            let _it_is_another_users = std::fs::remove_file("/dev/shm/fi_sm2_mmaps");
        }
    }
}
