use mortise_topo_bisect as _;
