//! UCX's context: the transports that it has found, and what all its requests share.

use std::ptr;

use mortise_sdk::{Host, Result};

use super::ffi::*;

pub struct Context {
    api: Api,
    pub handle: Pointer,
}

impl Context {
    /// UCX reads its own settings from the environment.
    pub fn new(api: Api, host: &Host) -> Result<Self> {
        let params = ucp_params_t {
            field_mask: UCP_PARAM_FIELD_FEATURES
                | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS
                | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
            features: UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
            request_size: 0,
            request_init: 0,
            request_cleanup: 0,
            tag_sender_mask: 0,
            mt_workers_shared: 0,
            estimated_num_eps: host.peer_count() as usize,
            estimated_num_ppn: host.local_peers().len(),
        };
        let ((major, minor), mut handle) = (VERSION, ptr::null_mut());
        // SAFETY: the fields that the mask names are filled, and the configuration may be null.
        let status =
            unsafe { (api.ucp_init_version)(major, minor, &params, ptr::null_mut(), &mut handle) };
        let help = "see that UCX_TLS and UCX_NET_DEVICES name what `ucx_info -d` lists";
        api.check("ucp_init", status).map_err(|why| why.help(help))?;
        Ok(Self { api, handle })
    }

    /// The bytes that UCX needs in front of a request that it does not allocate itself.
    pub fn request_size(&self) -> Result<usize> {
        let mut found =
            ucp_context_attr_t { field_mask: UCP_ATTR_FIELD_REQUEST_SIZE, request_size: 0 };
        // SAFETY: it writes only the field that the mask names.
        let status = unsafe { (self.api.ucp_context_query)(self.handle, &mut found) };
        self.api.check("ucp_context_query", status).map(|()| found.request_size)
    }

    /// Their names. UCX tells them only in text, as lines that hold `resource` and end in `NAME/DEVICE`.
    pub fn transports(&self) -> Vec<String> {
        let (mut start, mut len) = (ptr::null_mut(), 0);
        // SAFETY: closing the stream leaves `len` bytes at `start`, which are ours to free.
        let text = unsafe {
            let stream = libc::open_memstream(&raw mut start, &raw mut len);
            if stream.is_null() {
                return Vec::new();
            }
            (self.api.ucp_context_print_info)(self.handle, stream);
            libc::fclose(stream);
            let text = String::from_utf8_lossy(std::slice::from_raw_parts(start.cast(), len));
            let text = text.into_owned();
            libc::free(start.cast());
            text
        };
        let lines = text.lines().filter(|line| line.contains("resource"));
        let names = lines.filter_map(|line| line.split_whitespace().last()?.split_once('/'));
        let mut names: Vec<_> = names.map(|(name, _)| name.to_owned()).collect();
        names.dedup();
        names
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: its worker has been destroyed.
        unsafe { (self.api.ucp_cleanup)(self.handle) }
    }
}
