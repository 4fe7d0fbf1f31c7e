//! How much the audit trail holds.

use leveret_model::DeathReason;

use crate::audit::trail;
use crate::runtime::Context;
use crate::settings::AuditSettings;
use crate::state::State;

#[derive(Clone, Copy, Debug)]
pub struct AuditStatus {
    pub settings: AuditSettings,
    pub entries: u64,
    /// What counts towards `AuditSettings::max_bytes`.
    pub bytes: u64,
    /// The entries that have gone before their time, for room, since the start.
    pub dropped: u64,
}

impl AuditStatus {
    pub(super) fn of(state: &State, cx: &Context) -> Self {
        let queue = &state.queues[trail::queue(&state.catalog).expect("a start declares it")];
        Self {
            settings: cx.settings.audit,
            entries: queue.contents().count(),
            bytes: queue.contents().sources().map_or(0, |sources| sources.bytes()),
            dropped: queue.counts().dead_letters.iter().map(|it| it[DeathReason::MaxLength as usize]).sum(),
        }
    }
}
