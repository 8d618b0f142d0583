//! The parameters.

use mortise_sdk::{ByteSize, Params};

#[derive(Params)]
pub struct UcxParams {
    /// Be the default only where one of these RDMA devices, or a device with one of these drivers, has an
    /// active port. A name may end in `*`, and `any` asks for no device.
    #[param(default = "mlx*", level = 3)]
    pub devices: Vec<String>,
    /// Be the default only if UCX has one of these transports; `any` asks for none. To choose among
    /// transports, set UCX_TLS.
    #[param(default = "rc_verbs,ud_verbs,rc_mlx5,dc_mlx5,ud_mlx5", level = 3)]
    pub tls: Vec<String>,
    /// The UCX library: a name for the dynamic linker to find, or a path.
    #[param(default = "libucp.so.0", level = 2)]
    pub library: String,
    /// Up to this length, UCX is asked to end a send early rather than to deliver it soonest. It then
    /// copies a message below UCX_RNDV_SEND_NBR_THRESH, and does not wait for the receive.
    #[param(default = "256KiB", range = "0B..=1GiB")]
    pub eager_limit: ByteSize,
}
