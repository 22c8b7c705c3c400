//! Go, Python and Node send a file in chunks without being asked, and it is still what it was.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use testkit::{Gateway, in_repository};

use crate::manual::json_lines;
use crate::program::{go, node, output, python};

#[test]
#[ignore = "needs Go"]
fn files_from_go() {
    upload_files(|| with_argument(go(), "upload"));
}

#[test]
#[ignore = "needs Python"]
fn files_from_python() {
    upload_files(|| with_argument(python(), in_repository("tests/clients/programs/upload.py")));
}

#[test]
#[ignore = "needs Node"]
fn files_from_node() {
    upload_files(|| node("upload.cjs"));
}

fn upload_files(sender: impl Fn() -> Command) {
    let image = std::fs::read(in_repository("docs/console.png")).unwrap();
    let document = json!({"tags": ["new", "gift"]});
    let event = json!({"specversion": "1.0", "id": "e1", "source": "/s", "type": "t", "data": document});
    let files = [
        ("image/png", image.clone(), vec![json!(STANDARD.encode(image))]),
        ("application/json", format!("{document:#}\n").into(), vec![document.clone()]),
        ("application/cloudevents+json", format!("{event:#}\n").into(), vec![document]),
        ("text/csv", b"a,b\r\n\r\n1,2\r\n".to_vec(), vec![json!("a,b\r\n\r\n1,2\r\n")]),
        // Two events show that the body had no length.
        ("application/json", b"1\n2\n".to_vec(), vec![json!(1), json!(2)]),
    ];
    let (gateway, file) = (Gateway::start(), tempfile::NamedTempFile::new().unwrap());
    for (topic, (content_type, content, expected)) in files.into_iter().enumerate() {
        std::fs::write(&file, content).unwrap();
        let url = gateway.url(&format!("/events/{topic}"));
        let results = json_lines(&output(sender().args([&url, content_type]).arg(file.path())));
        assert_eq!(Vec::from_iter(results.iter().map(|result| &result["published"])), vec![true; expected.len()]);
        let events = gateway.get(&format!("/events/{topic}?from=earliest&take={}", expected.len())).send().lines();
        let data = |event: &Value| event.get("data").unwrap_or(&event["data_base64"]).clone();
        assert!(events.iter().map(data).eq(expected), "{content_type} came out otherwise");
    }
}

fn with_argument(mut command: Command, argument: impl AsRef<std::ffi::OsStr>) -> Command {
    command.arg(argument);
    command
}
