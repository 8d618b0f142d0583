use mortise_network_torus as _;
