use mortise_coll_sm as _;
