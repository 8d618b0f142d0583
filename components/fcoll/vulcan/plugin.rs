use mortise_fcoll_vulcan as _;
