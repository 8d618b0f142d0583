use mortise_coll_han as _;
