//! Settings of the HTTP ports: which other sites may call the API, and who may read the metrics.

use crate::InvalidValue;
use crate::value::Value;

const ANY_ORIGIN: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cors {
    pub origins: Vec<String>,
    /// How long a browser may remember the answer to a preflight request.
    pub max_age_seconds: u32,
}

impl Default for Cors {
    fn default() -> Self {
        Self { origins: Vec::new(), max_age_seconds: 1800 }
    }
}

impl Cors {
    pub fn allows(&self, origin: &[u8]) -> bool {
        lists_origin(&self.origins, origin)
    }
}

/// The origin `null` is that of any sandboxed page, so it is never listed.
pub fn lists_origin(origins: &[String], origin: &[u8]) -> bool {
    let matches = |listed: &String| listed == ANY_ORIGIN || listed.as_bytes().eq_ignore_ascii_case(origin);
    origin != b"null" && origins.iter().any(matches)
}

/// A browser sends an origin without a slash at its end.
pub(crate) fn origin(value: &Value) -> Result<String, InvalidValue> {
    value.header().map(|origin| origin.trim().trim_end_matches('/').into())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metrics {
    /// Empty for the root, and otherwise with a slash at its start and none at its end.
    pub path: String,
    /// Whether the page at `path` lists each queue and exchange.
    pub per_object: bool,
    pub access: MetricsAccess,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { path: "/metrics".into(), per_object: false, access: MetricsAccess::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MetricsAccess {
    /// Other machines need a login for the pages that name queues, exchanges and virtual hosts.
    #[default]
    LoginForNames,
    Open,
    LoginForAll,
}

#[derive(Default)]
pub(crate) struct MetricsDraft {
    /// Whether a key gives the metrics an address, a port or a certificate.
    pub has_listener: bool,
    pub needs_login: Option<bool>,
}

impl MetricsDraft {
    pub fn finish(self, metrics: &mut Metrics) {
        metrics.access = match self.needs_login {
            Some(true) => MetricsAccess::LoginForAll,
            None if !self.has_listener && !metrics.per_object => MetricsAccess::LoginForNames,
            _ => MetricsAccess::Open,
        };
    }
}

/// Gives the path one slash at its start and none at its end, and so the root as the empty text.
pub(crate) fn url_path(value: &Value) -> Result<String, InvalidValue> {
    let segments: Vec<_> = value.text.trim().split('/').filter(|segment| !segment.is_empty()).collect();
    let is_plain = |segment: &&str| {
        segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
            && !matches!(*segment, "." | "..")
    };
    if !segments.iter().all(is_plain) {
        return Err(InvalidValue::expected("a path such as /mq, of ASCII letters, digits and - . _ ~"));
    }
    Ok(segments.into_iter().flat_map(|segment| ["/", segment]).collect())
}
