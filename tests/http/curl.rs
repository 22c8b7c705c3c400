use std::io::Write;
use std::process::{Command, Output};

use crate::harness::{on_both_drivers, pattern};

pub fn curl(arguments: &[&str]) -> Output {
    let fixed = ["--disable", "--silent", "--show-error", "--noproxy", "*", "--max-time", "60"];
    Command::new("curl").args(fixed).args(arguments).output().expect("curl is installed")
}

#[test]
fn curl_uploads_by_length_and_in_chunks_without_waiting_out_its_expect() {
    let body = pattern(3_000_000);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&body).unwrap();
    on_both_drivers(|running| {
        let (url, path) = (format!("http://{}/echo", running.address), file.path().to_str().unwrap());
        for header in ["Expect: 100-continue", "Transfer-Encoding: chunked"] {
            let output = curl(&["--expect100-timeout", "600", "--header", header, "--upload-file", path, &url]);
            assert!(output.stdout == body, "{}", String::from_utf8_lossy(&output.stderr));
        }
    });
}

#[test]
fn curl_reuses_its_connection_and_sees_a_cut_stream_as_an_error() {
    on_both_drivers(|running| {
        let url = |target| format!("http://{}{target}", running.address);
        let output = curl(&["--http2", "--write-out", " %{num_connects};", &url("/hello"), &url("/stream/cut")]);
        assert_eq!(String::from_utf8_lossy(&output.stdout), "hello 1;so far 0;");
        assert_eq!(output.status.code(), Some(18), "curl's code for a partial transfer");
    });
}
