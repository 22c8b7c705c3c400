//! An HTTP response.

use std::fmt;

use serde_json::Value;

#[derive(Clone)]
pub struct Response {
    pub status: u16,
    /// In the order sent, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// Empty when only the head was read.
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(&self.body)
    }

    /// The body as NDJSON, without its empty lines.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        self.body.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(parse).collect()
    }

    /// The result lines of a publish, which must all be successes.
    #[track_caller]
    pub fn published(&self) -> Vec<Value> {
        assert_eq!(self.status, 200, "{self:?}");
        let results = self.lines();
        for result in &results {
            assert_eq!(result["published"], true, "{result}");
        }
        results
    }

    /// Checks that this is the error `code` under `status`, and gives its description.
    #[track_caller]
    pub fn expect_error(&self, status: u16, code: &str) -> String {
        assert_eq!(self.status, status, "{self:?}");
        let error = self.json();
        assert_eq!(error["error"], code, "{self:?}");
        description(&error).to_owned()
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {:.2000}", self.status, self.text())
    }
}

/// The cause that an error or a failed result gives.
#[track_caller]
pub fn description(error: &Value) -> &str {
    error["error_description"].as_str().unwrap_or_else(|| panic!("no error: {error}"))
}

#[track_caller]
pub(crate) fn parse(json: &[u8]) -> Value {
    match serde_json::from_slice(json) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}): {:.2000}", String::from_utf8_lossy(json)),
    }
}
