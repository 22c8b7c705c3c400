//! The `headers` extension: a string that holds a JSON array of `[name, value]` pairs, each value
//! text, null or `{"base64": ...}`.

use serde::Deserialize;

use super::{data, json};

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Value {
    Text(String),
    Bytes { base64: String },
}

/// The extension's value for these headers.
pub fn encode<'a>(headers: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>) -> String {
    let mut out = vec![b'['];
    for (name, value) in headers {
        out.extend_from_slice(if out.len() == 1 { b"[" } else { b",[" });
        json::write_string(name, &mut out);
        out.push(b',');
        match value.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)) {
            None => out.extend_from_slice(b"null"),
            Some(Ok(text)) => json::write_string(text, &mut out),
            Some(Err(bytes)) => {
                out.extend_from_slice(b"{\"base64\":");
                data::write_base64(bytes, &mut out);
                out.push(b'}');
            }
        }
        out.push(b']');
    }
    out.push(b']');
    String::from_utf8(out).expect("JSON is UTF-8")
}

/// `None` if the value is not of that form: it is then someone's own extension of the same name.
pub(super) fn decode(extension: &str) -> Option<Vec<(String, Option<Vec<u8>>)>> {
    let pairs: Vec<(String, Option<Value>)> = serde_json::from_str(extension).ok()?;
    let decode = |(name, value)| match value {
        None => Some((name, None)),
        Some(Value::Text(text)) => Some((name, Some(text.into_bytes()))),
        Some(Value::Bytes { base64 }) => Some((name, Some(data::from_base64(&base64)?))),
    };
    pairs.into_iter().map(decode).collect()
}
