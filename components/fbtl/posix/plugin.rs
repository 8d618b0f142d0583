use mortise_fbtl_posix as _;
