use mortise_coll_tuned as _;
