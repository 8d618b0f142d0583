use mortise_coll_basic as _;
