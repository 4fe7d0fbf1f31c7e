//! What a change to a policy or to a queue's overrides would do.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use leveret_engine::{Effect, Engine, PolicyPreview, Proposal};
use leveret_model::DestinationKind;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::policies::{addressed, kind};
use crate::definitions::settings::Policy;
use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::table::{Fields, json_of};
use crate::views::text;
use crate::{Error, Role};

const MOST_SHOWN: usize = 200;
pub(crate) const ALL: Parameter = Parameter::flag("all", "Lists all that are affected, instead of 200.");

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SettingChange")]
struct Change {
    key: String,
    /// Null if it is not in force.
    before: Value,
    after: Value,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Consequences {
    changes: Vec<Change>,
    /// At most so many messages would leave at once, or with the queue when it expires.
    messages_at_risk: u64,
}

impl From<PolicyPreview> for Consequences {
    fn from(PolicyPreview { before, after, messages_at_risk }: PolicyPreview) -> Self {
        let tables = [before.table(), after.table()];
        let keys: BTreeSet<_> =
            tables.iter().flat_map(|table| table.entries()).map(|entry| entry.name).collect();
        let change = |key| {
            let [before, after] = tables.map(|table| table.get(key).map(json_of).unwrap_or_default());
            (before != after).then(|| Change { key: String::from_utf8_lossy(key).into(), before, after })
        };
        Self { changes: keys.into_iter().filter_map(change).collect(), messages_at_risk }
    }
}

#[derive(Serialize, JsonSchema)]
struct Affected {
    name: String,
    /// `queue` or `exchange`.
    kind: &'static str,
    /// The policy that governs it, of the previewed one's kind. Only one does.
    policy_before: Option<String>,
    policy_after: Option<String>,
    #[serde(flatten)]
    consequences: Consequences,
}

impl Affected {
    fn new(kind: DestinationKind, effect: Effect) -> Self {
        Self {
            name: effect.name.to_string(),
            kind: kind.name(),
            policy_before: text(effect.policy_before),
            policy_after: text(effect.policy_after),
            consequences: effect.preview.into(),
        }
    }

    fn loses_a_setting(&self) -> bool {
        self.consequences.changes.iter().any(|change| change.after.is_null())
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PolicyPreview")]
pub(crate) struct Preview {
    /// What the pattern matches, and what the policy governs now: up to 200, those that lose most first.
    affected: Vec<Affected>,
    /// The figures are of all of them.
    affected_count: usize,
    /// How many the policy would govern.
    reached_count: usize,
    /// How many would lose a setting.
    losing_count: usize,
    messages_at_risk: u64,
}

async fn preview(request: &Request, proposal: &Proposal) -> Result<Whole<Preview>, Error> {
    let (api, vhost) = (&request.api, Some(request.vhost()));
    let queues = api.gather(
        |engine| engine.topology().queue_ids(vhost),
        |engine, id| engine.previews().effect_on_queue(proposal, id),
    );
    let queues = queues.await?.into_iter().map(|effect| Affected::new(DestinationKind::Queue, effect));
    let exchanges = api.gather(
        |engine| engine.topology().exchange_ids(vhost),
        |engine, id| engine.previews().effect_on_exchange(proposal, id),
    );
    let exchanges =
        exchanges.await?.into_iter().map(|effect| Affected::new(DestinationKind::Exchange, effect));
    let mut affected: Vec<_> = queues.chain(exchanges).collect();
    affected.sort_by_cached_key(|it| {
        let Consequences { changes, messages_at_risk } = &it.consequences;
        (Reverse((*messages_at_risk, it.loses_a_setting(), !changes.is_empty())), it.name.clone())
    });
    let most_shown = if request.query.flag(ALL)? { usize::MAX } else { MOST_SHOWN };
    let is_reached = |it: &&Affected| it.policy_after.as_deref() == Some(request.segment("policy"));
    Ok(Whole(Preview {
        affected_count: affected.len(),
        reached_count: affected.iter().filter(is_reached).count(),
        losing_count: affected.iter().filter(|it| it.loses_a_setting()).count(),
        messages_at_risk: affected.iter().map(|it| it.consequences.messages_at_risk).sum(),
        affected: affected.into_iter().take(most_shown).collect(),
    }))
}

pub(crate) async fn of_policy<const IS_OPERATORS: bool>(
    request: Request,
    policy: Policy,
) -> Result<Whole<Preview>, Error> {
    let policy = addressed(&request, policy, kind(IS_OPERATORS))?;
    preview(&request, &request.read(|engine| engine.previews().propose_policy(policy))??).await
}

pub(crate) async fn of_removal<const IS_OPERATORS: bool>(request: Request) -> Result<Whole<Preview>, Error> {
    request.reached_vhost(Role::Administrator)?;
    let (vhost, name) = (request.vhost(), request.segment("policy"));
    preview(
        &request,
        &request.read(|engine| engine.previews().propose_removal(kind(IS_OPERATORS), vhost, name))??,
    )
    .await
}

pub(crate) async fn of_overrides(request: Request, overrides: Fields) -> Result<Whole<Consequences>, Error> {
    request.reached_vhost(Role::Administrator)?;
    let (actor, vhost, queue) = (request.caller.actor(), request.vhost(), request.segment("queue"));
    let preview = |engine: &Engine| engine.previews().preview_overrides(&actor, vhost, queue, &overrides.0);
    Ok(Whole(request.read(preview)??.into()))
}
