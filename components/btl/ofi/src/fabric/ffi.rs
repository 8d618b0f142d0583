//! The part of libfabric's ABI that is used. Its inline functions are calls through these tables.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

/// A function or pointer that is not used.
type Unused = usize;
type Pointer = *mut c_void;
type Open<Parent, Settings, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Settings, *mut *mut Child, Pointer) -> c_int;

mortise_foreign::declare! {
    const FI_MSG: u64 = 1 << 1;
    const FI_RMA: u64 = 1 << 2;
    const FI_TAGGED: u64 = 1 << 3;
    const FI_ATOMIC: u64 = 1 << 4;
    const FI_RECV: u64 = 1 << 10;
    const FI_TRANSMIT: u64 = 1 << 11;
    const FI_COMPLETION: u64 = 1 << 24;
    const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    const FI_READ: u64 = 1 << 8;
    const FI_WRITE: u64 = 1 << 9;
    const FI_REMOTE_READ: u64 = 1 << 12;
    const FI_REMOTE_WRITE: u64 = 1 << 13;
    const FI_CONTEXT: u64 = 1 << 59;
    const FI_CONTEXT2: u64 = 1 << 52;
    const FI_ADDR_UNSPEC: u64 = u64::MAX;
    const FI_MR_LOCAL: c_int = 1 << 2;
    const FI_MR_VIRT_ADDR: c_int = 1 << 4;
    const FI_MR_ALLOCATED: c_int = 1 << 5;
    const FI_MR_PROV_KEY: c_int = 1 << 6;
    const FI_MR_ENDPOINT: c_int = 1 << 9;
    const FI_EP_RDM: c_int = 3;
    const FI_THREAD_DOMAIN: c_int = 3;
    const FI_RM_ENABLED: c_int = 2;
    const FI_GETWAIT: c_int = 5;
    const FI_ENABLE: c_int = 6;
    const FI_CQ_FORMAT_MSG: c_int = 2;
    const FI_WAIT_NONE: c_int = 0;
    const FI_WAIT_FD: c_int = 3;
    const FI_UINT32: c_int = 5;
    const FI_UINT64: c_int = 7;
    const FI_SUM: c_int = 2;
    const FI_BOR: c_int = 6;
    const FI_BAND: c_int = 7;
    const FI_BXOR: c_int = 9;
    const FI_ATOMIC_WRITE: c_int = 11;
    const FI_CSWAP: c_int = 12;
    const FI_BUS_PCI: c_int = 1;
    const FI_LINK_DOWN: c_int = 1;
    const FI_ECANCELED: c_int = libc::ECANCELED;
    const FI_EAGAIN: isize = libc::EAGAIN as isize;
    const FI_EAVAIL: isize = 259;
    const FI_ENOKEY: isize = 266;

    struct fi_info (prefix) {
        next: *mut fi_info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        dest_addrlen: usize,
        src_addr: Unused,
        dest_addr: Unused,
        handle: Unused,
        tx_attr: *mut fi_tx_attr,
        rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr,
        domain_attr: *mut fi_domain_attr,
        fabric_attr: *mut fi_fabric_attr,
        nic: *const fid_nic,
    }
    struct fid_nic (prefix) {
        fid: fid,
        device_attr: Unused,
        bus_attr: *const fi_bus_attr,
        link_attr: *const fi_link_attr,
    }
    struct fi_bus_attr {
        bus_type: c_int,
        attr: fi_pci_attr,
    }
    struct fi_pci_attr {
        domain_id: u16,
        bus_id: u8,
        device_id: u8,
        function_id: u8,
    }
    struct fi_link_attr (prefix) {
        address: Unused,
        mtu: usize,
        speed: usize,
        state: c_int,
        network_type: *const c_char,
    }
    struct fi_tx_attr (prefix) {
        caps: u64,
        mode: u64,
        op_flags: u64,
    }
    struct fi_rx_attr (prefix) {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        total_buffered_recv: usize,
        size: usize,
    }
    struct fi_ep_attr (prefix) {
        r#type: c_int,
        protocol: u32,
        protocol_version: u32,
        max_msg_size: usize,
        msg_prefix_size: usize,
        max_order_raw_size: usize,
        max_order_war_size: usize,
        max_order_waw_size: usize,
        mem_tag_format: u64,
    }
    struct fi_domain_attr (prefix) {
        domain: Unused,
        name: *const c_char,
        threading: c_int,
        control_progress: c_int,
        data_progress: c_int,
        resource_mgmt: c_int,
        av_type: c_int,
        mr_mode: c_int,
        mr_key_size: usize,
    }
    struct fi_fabric_attr (prefix) {
        fabric: Unused,
        name: *const c_char,
        prov_name: *const c_char,
    }
    struct fi_context2 {
        internal: [usize; 8],
    }

    struct fid {
        fclass: usize,
        context: Unused,
        ops: *const fi_ops,
    }
    struct fi_ops (prefix) {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, Pointer) -> c_int,
    }

    struct fid_fabric (prefix) {
        fid: fid,
        ops: *const fi_ops_fabric,
    }
    struct fi_ops_fabric (prefix) {
        size: usize,
        domain: Open<fid_fabric, fi_info, fid_domain>,
        passive_ep: Unused,
        eq_open: Unused,
        wait_open: Unused,
        trywait: unsafe extern "C" fn(*mut fid_fabric, *mut *mut fid, c_int) -> c_int,
    }

    struct fid_domain (prefix) {
        fid: fid,
        ops: *const fi_ops_domain,
        mr: *const fi_ops_mr,
    }
    struct fi_ops_domain (prefix) {
        size: usize,
        av_open: Open<fid_domain, fi_av_attr, fid_av>,
        cq_open: Open<fid_domain, fi_cq_attr, fid_cq>,
        endpoint: Open<fid_domain, fi_info, fid_ep>,
    }
    struct fi_ops_mr (prefix) {
        size: usize,
        reg: unsafe extern "C" fn(
            *mut fid, *const u8, usize, u64, u64, u64, u64, *mut *mut fid_mr, Pointer,
        ) -> c_int,
    }
    struct fid_mr (prefix) {
        fid: fid,
        mem_desc: Pointer,
        key: u64,
    }

    struct fi_av_attr {
        r#type: c_int,
        rx_ctx_bits: c_int,
        count: usize,
        ep_per_node: usize,
        name: Unused,
        map_addr: Unused,
        flags: u64,
    }
    struct fid_av (prefix) {
        fid: fid,
        ops: *const fi_ops_av,
    }
    struct fi_ops_av (prefix) {
        size: usize,
        insert: unsafe extern "C" fn(*mut fid_av, *const u8, usize, *mut u64, u64, Pointer) -> c_int,
    }

    struct fi_cq_attr {
        size: usize,
        flags: u64,
        format: c_int,
        wait_obj: c_int,
        signaling_vector: c_int,
        wait_cond: c_int,
        wait_set: Unused,
    }
    struct fid_cq (prefix) {
        fid: fid,
        ops: *const fi_ops_cq,
    }
    struct fi_ops_cq (prefix) {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_msg_entry, usize) -> isize,
        readfrom: Unused,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
    }
    struct fi_cq_msg_entry {
        op_context: *mut fi_context2,
        flags: u64,
        len: usize,
    }
    // Later versions add fields, which they do not write for the version that we ask for.
    struct fi_cq_err_entry (prefix) {
        op_context: *mut fi_context2,
        flags: u64,
        len: usize,
        buf: Unused,
        data: u64,
        tag: u64,
        olen: usize,
        err: c_int,
        prov_errno: c_int,
        err_data: Unused,
        err_data_size: usize,
    }

    struct fid_ep (prefix) {
        fid: fid,
        ops: Unused,
        cm: *const fi_ops_cm,
        msg: *const fi_ops_msg,
        rma: *const fi_ops_rma,
        tagged: *const fi_ops_tagged,
        atomic: *const fi_ops_atomic,
    }
    struct fi_ops_cm (prefix) {
        size: usize,
        setname: unsafe extern "C" fn(*mut fid, *const c_char, usize) -> c_int,
        getname: unsafe extern "C" fn(*mut fid, *mut u8, *mut usize) -> c_int,
    }
    struct fi_ops_msg (prefix) {
        size: usize,
        recv: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, Pointer, u64, Pointer) -> isize,
        recvv: Unused,
        recvmsg: Unused,
        send: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, Pointer, u64, Pointer) -> isize,
    }
    struct fi_ops_tagged (prefix) {
        size: usize,
        recv: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, Pointer, u64, u64, u64, Pointer) -> isize,
        recvv: Unused,
        recvmsg: Unused,
        send: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, Pointer, u64, u64, Pointer) -> isize,
    }
    struct fi_ops_rma (prefix) {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, Pointer, u64, u64, u64, Pointer) -> isize,
        readv: Unused,
        readmsg: Unused,
        write: Unused,
        writev: Unused,
        writemsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
    }
    struct fi_rma_iov {
        addr: u64,
        len: usize,
        key: u64,
    }
    struct fi_msg_rma {
        msg_iov: *const libc::iovec,
        desc: *const Pointer,
        iov_count: usize,
        addr: u64,
        rma_iov: *const fi_rma_iov,
        rma_iov_count: usize,
        context: Pointer,
        data: u64,
    }
    struct fi_ops_atomic (prefix) {
        size: usize,
        write: Unused,
        writev: Unused,
        writemsg: Unused,
        inject: Unused,
        readwrite: unsafe extern "C" fn(
            *mut fid_ep, *const u8, usize, Pointer, *mut u8, Pointer,
            u64, u64, u64, c_int, c_int, Pointer,
        ) -> isize,
        readwritev: Unused,
        readwritemsg: Unused,
        compwrite: unsafe extern "C" fn(
            *mut fid_ep, *const u8, usize, Pointer, *const u8, Pointer, *mut u8, Pointer,
            u64, u64, u64, c_int, c_int, Pointer,
        ) -> isize,
        compwritev: Unused,
        compwritemsg: Unused,
        writevalid: Unused,
        readwritevalid: unsafe extern "C" fn(*mut fid_ep, c_int, c_int, *mut usize) -> c_int,
        compwritevalid: unsafe extern "C" fn(*mut fid_ep, c_int, c_int, *mut usize) -> c_int,
    }
}

/// The newest version of the interface that we ask for: 1.18, below which EFA does without RDMA.
pub const NEWEST_VERSION: u32 = 1 << 16 | 18;

#[derive(Clone, Copy)]
pub struct Functions {
    pub version: unsafe extern "C" fn() -> u32,
    pub getinfo: unsafe extern "C" fn(
        u32,
        *const c_char,
        *const c_char,
        u64,
        *const fi_info,
        *mut *mut fi_info,
    ) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Pointer) -> c_int,
    pub strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}
