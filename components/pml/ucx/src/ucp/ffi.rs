//! The part of UCP's ABI that is used. Its structs of parameters begin with a mask of the fields that
//! are given, so UCX reads none beyond those here.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_uint, c_void};

/// A field whose bit is never set.
type Unused = usize;
pub type Pointer = *mut c_void;
pub type ucs_status_t = i8;
/// Null, a status below zero, or a request.
pub type ucs_status_ptr_t = Pointer;

pub type SendCallback = unsafe extern "C" fn(Pointer, ucs_status_t, Pointer);
pub type ReceiveCallback =
    unsafe extern "C" fn(Pointer, ucs_status_t, *const ucp_tag_recv_info_t, Pointer);
/// It gets the file, the line and the function that log, and then more that is not used.
pub type LogHandler = unsafe extern "C" fn(*const c_char, c_uint, *const c_char) -> c_int;

mortise_foreign::declare! {
    const UCS_OK: ucs_status_t = 0;
    const UCS_INPROGRESS: ucs_status_t = 1;
    const UCS_ERR_NO_RESOURCE: ucs_status_t = -2;
    const UCS_ERR_MESSAGE_TRUNCATED: ucs_status_t = -9;
    const UCS_ERR_BUSY: ucs_status_t = -15;
    const UCS_ERR_CANCELED: ucs_status_t = -16;
    const UCS_ERR_LAST: ucs_status_t = -100;
    const UCS_LOG_FUNC_RC_STOP: c_int = 0;
    const UCS_LOG_FUNC_RC_CONTINUE: c_int = 1;
    const UCS_THREAD_MODE_SERIALIZED: c_int = 1;
    const UCP_PARAM_FIELD_FEATURES: u64 = 1;
    const UCP_PARAM_FIELD_ESTIMATED_NUM_EPS: u64 = 1 << 6;
    const UCP_PARAM_FIELD_ESTIMATED_NUM_PPN: u64 = 1 << 7;
    const UCP_FEATURE_TAG: u64 = 1;
    const UCP_FEATURE_WAKEUP: u64 = 1 << 4;
    const UCP_ATTR_FIELD_REQUEST_SIZE: u64 = 1;
    const UCP_WORKER_PARAM_FIELD_THREAD_MODE: u64 = 1;
    const UCP_WORKER_PARAM_FIELD_FLAGS: u64 = 1 << 5;
    const UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK: u64 = 1;
    const UCP_WORKER_ATTR_FIELD_ADDRESS: u64 = 1 << 1;
    const UCP_EP_PARAM_FIELD_REMOTE_ADDRESS: u64 = 1;
    const UCP_EP_PARAM_FIELD_ERR_HANDLER: u64 = 1 << 2;
    const UCP_OP_ATTR_FIELD_REQUEST: u32 = 1;
    const UCP_OP_ATTR_FIELD_CALLBACK: u32 = 1 << 1;
    const UCP_OP_ATTR_FIELD_USER_DATA: u32 = 1 << 2;
    const UCP_OP_ATTR_FIELD_DATATYPE: u32 = 1 << 3;
    const UCP_OP_ATTR_FLAG_NO_IMM_CMPL: u32 = 1 << 16;
    const UCP_OP_ATTR_FLAG_FAST_CMPL: u32 = 1 << 17;
    const UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL: u32 = 1 << 18;

    struct ucp_params_t (prefix) {
        field_mask: u64,
        features: u64,
        request_size: Unused,
        request_init: Unused,
        request_cleanup: Unused,
        tag_sender_mask: u64,
        mt_workers_shared: c_int,
        estimated_num_eps: usize,
        estimated_num_ppn: usize,
    }
    struct ucp_context_attr_t (prefix) {
        field_mask: u64,
        request_size: usize,
    }
    struct ucp_worker_params_t (prefix) {
        field_mask: u64,
        thread_mode: c_int,
        cpu_mask: [u64; 16],
        events: c_uint,
        user_data: Unused,
        event_fd: c_int,
        flags: u64,
    }
    struct ucp_worker_attr_t (prefix) {
        field_mask: u64,
        thread_mode: c_int,
        address_flags: u32,
        address: *mut u8,
        address_length: usize,
    }
    struct ucp_err_handler_t {
        cb: extern "C" fn(Pointer, Pointer, ucs_status_t),
        arg: Unused,
    }
    struct ucp_ep_params_t (prefix) {
        field_mask: u64,
        address: *const u8,
        err_mode: c_int,
        err_handler: ucp_err_handler_t,
    }
    struct ucp_request_param_t (prefix) {
        op_attr_mask: u32,
        flags: u32,
        request: Pointer,
        cb: *const c_void,
        datatype: u64,
        user_data: Pointer,
    }
    struct ucp_tag_recv_info_t {
        sender_tag: u64,
        length: usize,
    }
    struct ucp_generic_dt_ops_t {
        start_pack: extern "C" fn(Pointer, Pointer, usize) -> Pointer,
        start_unpack: extern "C" fn(Pointer, Pointer, usize) -> Pointer,
        packed_size: unsafe extern "C" fn(Pointer) -> usize,
        pack: unsafe extern "C" fn(Pointer, usize, *mut u8, usize) -> usize,
        unpack: unsafe extern "C" fn(Pointer, usize, *const u8, usize) -> ucs_status_t,
        finish: extern "C" fn(Pointer),
    }
}

/// The version of the interface that we ask for.
pub const VERSION: (c_uint, c_uint) = (1, 13);

type Param = *const ucp_request_param_t;

/// Declares the functions, under their C names.
macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Clone, Copy)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            /// # Safety
            /// The library is UCP.
            pub(super) unsafe fn of(library: &mortise_foreign::Library) -> mortise_sdk::Result<Self> {
                // SAFETY: its functions have these types.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)* }) }
            }
        }

        /// Each function's name, the sizes of its arguments, and that of its result.
        pub fn signatures() -> Vec<(&'static str, Vec<usize>, usize)> {
            vec![$((
                stringify!($name),
                vec![$(size_of::<$argument>()),*],
                size_of::<($($result,)?)>(),
            )),*]
        }
    };
}

functions! {
    fn ucs_status_string(ucs_status_t) -> *const c_char;
    fn ucs_log_push_handler(LogHandler);
    fn ucp_init_version(c_uint, c_uint, *const ucp_params_t, Pointer, *mut Pointer) -> ucs_status_t;
    fn ucp_cleanup(Pointer);
    fn ucp_context_query(Pointer, *mut ucp_context_attr_t) -> ucs_status_t;
    fn ucp_context_print_info(Pointer, *mut libc::FILE);
    fn ucp_dt_create_generic(*const ucp_generic_dt_ops_t, Pointer, *mut u64) -> ucs_status_t;
    fn ucp_dt_destroy(u64);
    fn ucp_worker_create(Pointer, *const ucp_worker_params_t, *mut Pointer) -> ucs_status_t;
    fn ucp_worker_destroy(Pointer);
    fn ucp_worker_query(Pointer, *mut ucp_worker_attr_t) -> ucs_status_t;
    fn ucp_worker_release_address(Pointer, *mut u8);
    fn ucp_worker_progress(Pointer) -> c_uint;
    fn ucp_worker_get_efd(Pointer, *mut c_int) -> ucs_status_t;
    fn ucp_worker_arm(Pointer) -> ucs_status_t;
    fn ucp_worker_flush_nbx(Pointer, Param) -> ucs_status_ptr_t;
    fn ucp_ep_create(Pointer, *const ucp_ep_params_t, *mut Pointer) -> ucs_status_t;
    fn ucp_ep_close_nbx(Pointer, Param) -> ucs_status_ptr_t;
    fn ucp_tag_send_nbx(Pointer, Pointer, usize, u64, Param) -> ucs_status_ptr_t;
    fn ucp_tag_send_sync_nbx(Pointer, Pointer, usize, u64, Param) -> ucs_status_ptr_t;
    fn ucp_tag_recv_nbx(Pointer, Pointer, usize, u64, u64, Param) -> ucs_status_ptr_t;
    fn ucp_tag_probe_nb(Pointer, u64, u64, c_int, *mut ucp_tag_recv_info_t) -> Pointer;
    fn ucp_tag_msg_recv_nbx(Pointer, Pointer, usize, Pointer, Param) -> ucs_status_ptr_t;
    fn ucp_request_check_status(Pointer) -> ucs_status_t;
    fn ucp_request_cancel(Pointer, Pointer);
    fn ucp_request_free(Pointer);
}
