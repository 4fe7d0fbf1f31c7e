//! The path and query of a request. Names are always encoded, so none can reach another route.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Error;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone, Debug)]
pub struct Route {
    segments: Vec<String>,
    query: Vec<String>,
    pub(super) headers: Vec<(&'static str, String)>,
}

impl Route {
    /// The segments after `/api`, not encoded.
    pub fn new(segments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let segments = segments.into_iter().map(Into::into).collect();
        Self { segments, query: Vec::new(), headers: Vec::new() }
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.query.push(format!("{}={}", encode(name), encode(value)));
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub(super) fn path_and_query(&self) -> Result<String, Error> {
        // A proxy may drop an empty segment, and so turn a request for one object into one for its parent.
        if self.segments.iter().any(String::is_empty) {
            return Err(Error::Request("a name must not be empty".into()));
        }
        let path: Vec<_> = self.segments.iter().map(|segment| encode(segment)).collect();
        let separator = if self.query.is_empty() { "" } else { "?" };
        Ok(format!("/api/{}{separator}{}", path.join("/"), self.query.join("&")))
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_within_its_segment() {
        let route = Route::new(["queues", "/", "../a?b#é"]).query("if-empty", "a&b");
        assert_eq!(route.path_and_query().unwrap(), "/api/queues/%2F/%2E%2E%2Fa%3Fb%23%C3%A9?if-empty=a%26b");
        assert!(Route::new(["queues", "/", ""]).path_and_query().is_err());
    }
}
