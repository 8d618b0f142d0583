use mortise_osc_rdma as _;
