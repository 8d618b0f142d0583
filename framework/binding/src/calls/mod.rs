//! The bodies, by chapter of the standard. A row of the table names one as `module::function`.

pub mod attribute;
pub mod buffered;
pub mod collective;
pub mod comm;
pub mod completion;
pub mod constructor;
pub mod datatype;
pub mod decoding;
pub mod environment;
pub mod errors;
pub mod file;
pub mod file_access;
pub mod group;
pub mod info;
pub mod neighbor;
pub mod one_sided;
pub mod pack;
pub mod point_to_point;
pub mod reduction;
pub mod request;
pub mod standard_abi;
pub mod status;
pub mod tools;
pub mod topology;
pub mod window;
pub mod world;
