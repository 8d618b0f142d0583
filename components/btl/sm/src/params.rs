//! What a user can set.

use mortise_sdk::{ByteSize, Choice, Context, Params};

#[derive(Params)]
pub struct SmParams {
    /// Largest message that is sent before its receive is known to be posted.
    #[param(default = "64KiB", range = "0..=1GiB")]
    pub eager_limit: ByteSize,
    /// A message of up to this many times the eager limit goes eagerly too, while those of its size
    /// have lately all been copied in a pipeline; 1 for never.
    #[param(default = 8, range = "1..=1024")]
    pub eager_stretch: usize,
    /// Largest payload of a frame, and so the step in which a large message is copied.
    #[param(default = "64KiB", range = "64B..=1MiB", agreed)]
    pub max_send_size: ByteSize,
    /// Size of the part of a peer's ring that holds headers and short frames.
    #[param(default = "32KiB", range = "128B..=16MiB", agreed)]
    pub fbox_size: ByteSize,
    /// How many peers get a ring of their own. The others share a queue.
    #[param(default = 32, range = "0..=4096", agreed)]
    pub fbox_max: usize,
    /// How many frames go to a peer through its queue before a ring is claimed.
    #[param(default = 16)]
    pub fbox_threshold: u32,
    /// Longest frame that lies next to its header in a ring. Longer ones go through the lane.
    #[param(default = "2040B", range = "0..=1MiB", agreed)]
    pub fbox_inline_limit: ByteSize,
    /// Size of the part of a peer's ring that holds long frames. With 0 there are no mailboxes either.
    #[param(default = "2MiB", range = "0..=64MiB", agreed)]
    pub lane_size: ByteSize,
    /// Most bytes of all lanes of one receiver. With many peers each lane shrinks; below two frames there are none.
    #[param(default = "8MiB", range = "0..=1024GiB", agreed)]
    pub lane_budget: ByteSize,
    /// Most bytes of the lanes of all ranks that a job has on a node.
    #[param(default = "16MiB", range = "0..=1024GiB", agreed)]
    pub node_budget: ByteSize,
    /// Least size of the queue that peers without a ring or a lane share.
    #[param(default = "256KiB", range = "0..=64MiB", agreed)]
    pub queue_size: ByteSize,
    /// Who copies large messages, puts and gets straight from process to process, where that is allowed.
    #[param(default = SingleCopy::Auto)]
    pub single_copy: SingleCopy,
    /// Whether long frames, and messages of 4 MiB or more, are written with non-temporal stores, on x86-64.
    #[param(default = Streaming::Auto)]
    pub streaming: Streaming,
}

impl SmParams {
    /// Of those that are `agreed`, which the host checks only within a job.
    pub fn hash(&self) -> u64 {
        let sizes = [
            self.max_send_size,
            self.fbox_size,
            self.fbox_inline_limit,
            self.lane_size,
            self.lane_budget,
            self.node_budget,
            self.queue_size,
        ];
        let all = sizes.map(|size| size.0).into_iter().chain([self.fbox_max]);
        all.fold(Context(0), |hash, value| hash.derive(value as u64)).0
    }
}

#[derive(Choice, Clone, Copy, PartialEq, Eq)]
pub enum SingleCopy {
    /// Sender and receiver both copy, at the same time, through shared memory.
    None,
    /// The receiver copies, or the origin of a put or a get.
    Cma,
    /// The sender copies, or the target.
    CmaSender,
    /// Both copy a part.
    CmaBoth,
    /// Whichever of these was measured to be the fastest.
    Auto,
}

#[derive(Choice, Clone, Copy, PartialEq, Eq)]
pub enum Streaming {
    /// Where they are measured to be faster.
    Auto,
    Never,
    Always,
}
