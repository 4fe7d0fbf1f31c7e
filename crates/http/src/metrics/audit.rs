//! The metrics of the audit trail.

use std::fmt;

use leveret_engine::AuditStatus;

use super::page::Kind::{Counter, Gauge};
use super::page::Page;

pub(super) fn trail(page: &mut Page, status: &AuditStatus) -> fmt::Result {
    page.begin(&["audit_metrics"]);
    page.single(Gauge, "leveret_audit_entries", "Entries in the audit trail", status.entries)?;
    page.single(Gauge, "leveret_audit_bytes", "What they count towards its size limit", status.bytes)?;
    page.single(Gauge, "leveret_audit_limit_bytes", "That limit", status.settings.max_bytes)?;
    page.single(
        Counter,
        "leveret_audit_dropped",
        "Entries dropped before their time, for room",
        status.dropped,
    )
}
