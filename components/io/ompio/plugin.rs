use mortise_io_ompio as _;
