//! Takes the place of the `protobuf-src` crate, which compiles protoc with cmake.

use std::path::PathBuf;

/// The path of a protoc for the machine that is building.
pub fn protoc() -> PathBuf {
    protoc_bin_vendored::protoc_bin_path().expect("no ready-made protoc exists for this platform")
}
