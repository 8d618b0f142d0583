//! The kernels of `wide.c`.

macro_rules! kernels {
    ($($name:ident)*) => {
        unsafe extern "C" {$(
            #[link_name = concat!("mortise_op_", stringify!($name))]
            pub(crate) fn $name(left: *const u8, right: *const u8, out: *mut u8, count: usize);
        )*}
    };
}

kernels! {
    long_double_sum long_double_prod long_double_min long_double_max
    long_double_complex_sum long_double_complex_prod long_double_minloc long_double_maxloc
    quad_sum quad_prod quad_min quad_max quad_complex_sum quad_complex_prod
}
