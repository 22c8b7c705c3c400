//! The repository's own files, and certificates made by its scripts.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in tests/support").join(path)
}

/// Every file below a folder. All paths start at the top of the repository.
pub fn files_in(folder: &str) -> Vec<String> {
    let mut files = Vec::new();
    for entry in in_repository(folder).read_dir().expect("the folder is readable") {
        let entry = entry.expect("the folder is readable");
        let path = format!("{folder}/{}", entry.file_name().display());
        if entry.path().is_dir() { files.extend(files_in(&path)) } else { files.push(path) }
    }
    files.sort();
    files
}

/// A folder with a new private authority (`ca.pem`), and from it `server` and `client`, each a `.pem` and a `.key`.
/// It needs openssl.
pub fn authority() -> TempDir {
    let dir = TempDir::new().expect("a scratch folder");
    let mut bash = Command::new("bash");
    bash.args(["-ec", r#"source "$1"; make_certificates "$2""#, "bash"]);
    let output = bash.arg(in_repository("tests/brokers/lib.sh")).arg(dir.path()).output().expect("bash runs");
    assert!(output.status.success(), "{output:?}");
    dir
}
