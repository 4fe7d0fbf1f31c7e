//! The metrics of the auth backends that this node has asked.

use std::fmt;

use leveret_node::CallCounts;

use super::page::Kind::{Counter, Microseconds};
use super::page::Page;

pub(super) fn backends(page: &mut Page, counts: &[(&'static str, CallCounts)]) -> fmt::Result {
    if counts.is_empty() {
        return Ok(());
    }
    page.begin(&["auth_attempt_metrics"]);
    let calls = counts.iter().flat_map(|&(backend, it)| {
        [("allowed", it.allowed), ("refused", it.refused), ("failed", it.failed)]
            .map(|(outcome, count)| ([("backend", backend), ("outcome", outcome)], count))
    });
    page.series(Counter, "leveret_auth_backend_calls", "Logins and questions put to a backend", calls)?;
    let times = counts.iter().map(|&(backend, it)| ([("backend", backend)], it.microseconds));
    page.series(Microseconds, "leveret_auth_backend_call_seconds", "The time that they have taken", times)
}
