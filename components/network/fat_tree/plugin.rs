use mortise_network_fat_tree as _;
