use mortise_coll_inter as _;
