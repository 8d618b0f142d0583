use mortise_network_dragonfly as _;
