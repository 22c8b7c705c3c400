//! Input that is no event is refused with its cause.

use sluicegate::internals::{DataType, Rules};

use crate::{MODES, encode, encode_data, event_with, in_mode};

#[test]
fn each_broken_rule_has_its_own_words() {
    let many = (0..300).map(|number| format!(r#""x{number}":1"#)).collect::<Vec<_>>().join(",");
    let cases = [
        (r#"{"specversion":"1.0","id":"1","type":"t"}"#.to_owned(), "source is required"),
        (r#"{"specversion":"1.0","id":"1","source":"/s"}"#.to_owned(), "type is required"),
        (r#"{"specversion":"1.0","id":null,"source":"/s","type":"t"}"#.to_owned(), "id is required"),
        (r#"{"id":"1","source":"/s","type":"t"}"#.to_owned(), "specversion is required"),
        (r#"{"specversion":"0.3","id":"1","source":"/s","type":"t"}"#.to_owned(), "specversion must be the string"),
        (r#"{"specversion":"1.0","id":7,"source":"/s","type":"t"}"#.to_owned(), "id must be a string"),
        (r#"{"specversion":"1.0","id":"","source":"/s","type":"t"}"#.to_owned(), "id must not be empty"),
        ("[]".to_owned(), "is a JSON object"),
        ("".to_owned(), "it is empty"),
        (event_with("") + "{}", "trailing characters"),
        (event_with(r#""data":NaN"#), "near `:NaN}`"),
        (event_with("") + "\r{}", "near `\\r{}`"),
        (event_with(r#""id":"again""#), "id appears twice"),
        (event_with(r#""time":"yesterday""#), "RFC 3339"),
        (event_with(r#""time":"0000-01-01T00:00:00Z""#), "before the year 1"),
        (event_with(r#""trace_id":"x""#), "`trace_id` is no attribute name"),
        (event_with(r#""traceId":"x","traceid":"y""#), "traceid appears twice"),
        (event_with(r#""Source":"/other""#), "source appears twice"),
        (event_with(r##""dataschemaref":"a","dataschema":"#""##), "dataschemaref appears twice"),
        (event_with(r##""dataschema":"#","DataSchema":"a:b""##), "dataschema appears twice"),
        (r#"{"specversion":"1.0","id":"1","source":"/s","type":"a\nb"}"#.to_owned(), "type has a control character"),
        (r#"{"specversion":"1.0","id":"1","source":"/\u0000","type":"t"}"#.to_owned(), "source has a control"),
        (r#"{"specversion":"1.0","id":"1","source":"//a b/","type":"t"}"#.to_owned(), "source must be a URI"),
        (r#"{"specversion":"1.0","id":" ","source":"/s","type":"t"}"#.to_owned(), "id must not be blank"),
        (event_with("\"subject\":\"a long one \u{7f}\""), "subject has a control character"),
        (event_with("\"note\":\"\u{85}\""), "note has a control character"),
        (event_with(r#""datacontenttype":"text/plain, text/html""#), "must be one media type"),
        (event_with(r#""datacontenttype":"text/plain; text/html""#), "must be one media type"),
        (event_with(r#""headers":"[[\"Content-Type\",\"application/cloudevents+json\"]]""#), "read as the event"),
        (
            event_with(r#""headers":"[[\"content-type\\u0000x\",\"application/cloudevents+json\"]]""#),
            "read as the event",
        ),
        (event_with(r#""nested":{"a":1}"#), "nested is an extension"),
        (event_with(r#""ratio":0.5"#), "ratio is an extension"),
        (event_with(r#""subject":"\ud800""#), "lone surrogate"),
        (event_with(r#""data":1,"data_base64":"AA==""#), "exclude each other"),
        (event_with(r#""data_base64":"!!""#), "base64"),
        (event_with(r#""datacontenttype":"text/xml","data":{}"#), "data must be a string"),
        (event_with(&many), "at most 256 extensions"),
    ];
    for (event, cause) in &cases {
        for mode in MODES {
            let error = encode(in_mode(mode), event).unwrap_err().to_string();
            assert!(error.contains(cause), "{event}: {error}");
        }
    }
}

#[test]
fn data_is_held_to_its_type() {
    let accepts = |data_type, content_type, data: &[u8]| {
        encode_data(Rules { data_type, ..Rules::default() }, Some(content_type), data).is_ok()
    };
    assert!(!accepts(None, "application/json", b"{"));
    assert!(!accepts(None, "application/json", b""));
    assert!(accepts(Some(DataType::Bytes), "application/json", b"{"));
    assert!(accepts(Some(DataType::Json), "text/plain", b"{}"));
    assert!(!accepts(Some(DataType::Json), "text/plain", b"{"));
    assert!(accepts(Some(DataType::String), "text/plain", "é".as_bytes()));
    assert!(!accepts(Some(DataType::String), "text/plain", b"\xFF"));
    assert!(accepts(Some(DataType::Long), "application/json", b"\"9223372036854775807\""));
    for no_long in [&b"9223372036854775808"[..], b"1.5", b"", b"twelve"] {
        assert!(!accepts(Some(DataType::Long), "text/plain", no_long));
    }
}
