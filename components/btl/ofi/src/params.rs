//! The parameters, and the choice of a provider by them.

use mortise_sdk::{ByteSize, Params};

/// The providers that run over the kernel's sockets.
const SOFTWARE: [&str; 4] = ["tcp", "udp", "net", "sockets"];

#[derive(Params)]
pub struct OfiParams {
    /// Use one of these providers, the first if possible. `tcp` also stands for `tcp;ofi_rxm`.
    #[param(level = 1)]
    pub provider_include: Vec<String>,
    /// Use none of these providers. It counts only if `btl_ofi_provider_include` is empty.
    #[param(default = "shm,sm2,sockets,tcp,udp,rstream,usnic,net", level = 1)]
    pub provider_exclude: Vec<String>,
    /// The device or interface to use, such as mlx5_0 or eth0; by default ranks take the nearest in turn.
    #[param(level = 2)]
    pub domain: String,
    /// The libfabric library: a name for the dynamic linker to find, or a path.
    #[param(default = "libfabric.so.1", level = 2)]
    pub library: String,
    /// The largest message that is sent before its receive is known to be posted.
    #[param(default = "16KiB", range = "0B..=1MiB")]
    pub eager_limit: ByteSize,
    /// The size of a frame's buffer, headers included.
    #[param(default = "16KiB", range = "256B..=1MiB", agreed)]
    pub max_send_size: ByteSize,
    /// How many buffers there are for sending frames, and again for receiving them.
    #[param(default = 64, range = "2..=4096")]
    pub buffer_count: usize,
    /// Register the buffer of each transfer, in place of leaving that to the provider.
    #[param(level = 9)]
    pub register_local: bool,
    /// Accepted for Open MPI's sake. Messages and one-sided operations are both always offered.
    #[param(default = 2, range = "0..=2", level = 9)]
    #[allow(dead_code)]
    pub mode: u8,
}

impl OfiParams {
    /// How much `provider` is wanted, zero being most; `None` if it is not allowed.
    pub fn preference(&self, provider: &str) -> Option<usize> {
        if self.provider_include.is_empty() {
            return position(&self.provider_exclude, provider).is_none().then_some(0);
        }
        position(&self.provider_include, provider)
    }

    pub fn is_software(provider: &str) -> bool {
        position(&SOFTWARE, provider).is_some()
    }

    /// Whether libfabric is worth loading on a machine without a fabric device: the user named a
    /// provider, or allows one that needs none.
    pub fn applies_without_device(&self) -> bool {
        !self.provider_include.is_empty()
            || SOFTWARE.iter().any(|name| self.preference(name).is_some())
    }
}

/// A name in a list stands for that provider, alone or under a utility layer.
fn position(list: &[impl AsRef<str>], provider: &str) -> Option<usize> {
    let core = provider.split(';').next().unwrap_or(provider);
    list.iter().position(|name| {
        [provider, core].iter().any(|it| it.eq_ignore_ascii_case(name.as_ref().trim()))
    })
}
