//! What a repair has done, or is doing.

use std::collections::BTreeMap;

use leveret_model::{RepairOutcome, RepairStatus, Target, TargetPlace, text};
use schemars::JsonSchema;
use serde::Serialize;

use super::Moment;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RepairOutcome")]
pub(crate) struct Outcome {
    dry_run: bool,
    /// How many went to some queue, or were deleted.
    messages: u64,
    /// The same number, for a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    replayed: Option<u64>,
    /// Their target dropped them, since it holds their key. A move or a replay has taken them out all the same.
    duplicates: u64,
    /// They stay.
    skipped: u64,
    by_queue: BTreeMap<String, u64>,
    skipped_reasons: BTreeMap<String, u64>,
    /// Up to 1000 of the given ids that no message has matched. It is empty unless all were looked at.
    not_found: Vec<String>,
    /// Those of the first 100 messages. The list of repairs has none.
    ids: Vec<String>,
    /// For a dry run of up to 1000 messages. With them, the real run takes no others.
    cursors: Option<Vec<String>>,
    /// How targets may lose the messages, as by a TTL.
    warnings: Vec<String>,
    /// Why it has ended early, such as a full target. The rest of the messages stay.
    stopped: Option<String>,
    /// How many messages have been looked at, of about `total`.
    examined: u64,
    total: u64,
    /// The messages that consumers hold, which no repair touches.
    unacked: u64,
    /// Give it to the real run, so that this leaves alone what has come since the dry one.
    as_of: String,
}

impl Outcome {
    pub fn new(outcome: RepairOutcome, action: &str, dry_run: bool) -> Self {
        let mut by_queue = BTreeMap::new();
        for (queue, count) in &outcome.by_queue {
            *by_queue.entry(queue.to_string()).or_default() += count;
        }
        Self {
            dry_run,
            messages: outcome.done,
            replayed: (action == "replay").then_some(outcome.done),
            duplicates: outcome.duplicates,
            skipped: outcome.skipped.values().sum(),
            by_queue,
            skipped_reasons: outcome.skipped,
            not_found: outcome.not_found,
            ids: outcome.ids.iter().map(ToString::to_string).collect(),
            cursors: outcome.cursors,
            warnings: outcome.warnings,
            stopped: outcome.stopped,
            examined: outcome.examined,
            total: outcome.total,
            unacked: outcome.unacked,
            as_of: outcome.as_of.to_string(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RepairStatus")]
pub(crate) struct Status {
    id: String,
    /// `replay`, `move`, `copy`, `delete` or `edit`.
    action: &'static str,
    vhost: String,
    /// `queue` or `exchange`.
    kind: &'static str,
    name: String,
    to: Option<To>,
    user: String,
    began_at: Moment,
    /// Null while it runs.
    ended_at: Option<Moment>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct To {
    queue: Option<String>,
    exchange: Option<String>,
    routing_key: Option<String>,
    vhost: Option<String>,
}

impl From<Target> for To {
    fn from(Target { vhost, place }: Target) -> Self {
        match place {
            TargetPlace::Queue(name) => Self { queue: Some(name), exchange: None, routing_key: None, vhost },
            TargetPlace::Exchange { name, routing_key } => {
                Self { queue: None, exchange: Some(name), routing_key, vhost }
            }
        }
    }
}

impl From<RepairStatus> for Status {
    fn from(status: RepairStatus) -> Self {
        Self {
            id: status.id.to_string(),
            action: status.action,
            vhost: status.vhost,
            kind: status.holder.kind(),
            name: status.holder.name().into(),
            to: status.target.map(To::from),
            user: text(status.origin.who()).into(),
            began_at: Moment(status.began),
            ended_at: status.ended.map(Moment),
            outcome: Outcome::new(status.outcome, status.action, status.is_dry_run),
        }
    }
}
