use mortise_fcoll_individual as _;
