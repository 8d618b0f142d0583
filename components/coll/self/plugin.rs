use mortise_coll_self as _;
