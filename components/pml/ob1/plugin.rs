use mortise_pml_ob1 as _;
