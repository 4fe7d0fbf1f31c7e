//! What a change to a policy or to a queue's overrides would do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use leveret_engine::{Effect, Engine, Proposal, Risk, SettingsChange};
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

fn changes(SettingsChange { before, after }: &SettingsChange) -> Vec<Change> {
    let tables = [before.table(), after.table()];
    let keys: BTreeSet<_> = tables.iter().flat_map(|table| table.entries()).map(|entry| entry.name).collect();
    let change = |key| {
        let [before, after] = tables.map(|table| table.get(key).map(json_of).unwrap_or_default());
        (before != after).then(|| Change { key: String::from_utf8_lossy(key).into(), before, after })
    };
    keys.into_iter().filter_map(change).collect()
}

/// A queue that would get more dead letters than it has room for.
#[derive(Serialize, JsonSchema)]
struct FullTarget {
    name: String,
    /// At most so many would come.
    dead_letters: u64,
    /// Of those, it would refuse so many, or push them out again.
    dead_letters_without_room: u64,
    /// Of those that it holds now.
    messages_at_risk: u64,
}

#[derive(Serialize, JsonSchema)]
struct Losses {
    /// At most so many would be dropped or dead-lettered, in all queues together. Give it as `max-messages`.
    messages_at_risk: u64,
    /// How many queues would be deleted sooner than now, once they are unused.
    expiring_count: usize,
    /// Up to 200, those that lose most first.
    full_targets: Vec<FullTarget>,
}

impl Losses {
    fn new(risks: &[Risk]) -> Self {
        let mut targets: Vec<_> = risks
            .iter()
            .filter(|it| it.dead_letters > 0 && (it.messages > 0 || it.dead_letters_without_room > 0))
            .collect();
        targets.sort_by_key(|it| (Reverse((it.messages, it.dead_letters_without_room)), &it.queue));
        let target = |risk: &Risk| FullTarget {
            name: risk.queue.to_string(),
            dead_letters: risk.dead_letters,
            dead_letters_without_room: risk.dead_letters_without_room,
            messages_at_risk: risk.messages,
        };
        Self {
            messages_at_risk: risks.iter().map(|it| it.messages).sum(),
            expiring_count: risks.iter().filter(|it| it.may_expire).count(),
            full_targets: targets.into_iter().take(MOST_SHOWN).map(target).collect(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Consequences {
    changes: Vec<Change>,
    #[serde(flatten)]
    losses: Losses,
}

#[derive(Serialize, JsonSchema)]
struct Affected {
    name: String,
    /// `queue` or `exchange`.
    kind: &'static str,
    /// The policy that governs it, of the previewed one's kind. Only one does.
    policy_before: Option<String>,
    policy_after: Option<String>,
    changes: Vec<Change>,
    /// Of those that it holds now.
    messages_at_risk: u64,
}

impl Affected {
    fn new(kind: DestinationKind, effect: Effect, messages_at_risk: u64) -> Self {
        Self {
            name: effect.name.to_string(),
            kind: kind.name(),
            policy_before: text(effect.policy_before),
            policy_after: text(effect.policy_after),
            changes: changes(&effect.settings),
            messages_at_risk,
        }
    }

    fn loses_a_setting(&self) -> bool {
        self.changes.iter().any(|change| change.after.is_null())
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
    #[serde(flatten)]
    losses: Losses,
}

async fn preview(request: &Request, proposal: &Proposal) -> Result<Whole<Preview>, Error> {
    let (api, vhost) = (&request.api, Some(request.vhost()));
    let queues = api.gather(
        |engine| engine.topology().queue_ids(vhost),
        |engine, id| engine.previews().effect_on_queue(proposal, id),
    );
    let mut queues = queues.await?;
    let rules: Vec<_> = queues.iter_mut().filter_map(|effect| effect.rules.take()).collect();
    let risks = request.read(|engine| engine.previews().risks(&rules))?;
    let at_risk: BTreeMap<_, _> = risks.iter().map(|risk| (&risk.queue, risk.messages)).collect();
    let queues = queues.into_iter().map(|effect| {
        let count = at_risk.get(&effect.name).copied().unwrap_or(0);
        Affected::new(DestinationKind::Queue, effect, count)
    });
    let exchanges = api.gather(
        |engine| engine.topology().exchange_ids(vhost),
        |engine, id| engine.previews().effect_on_exchange(proposal, id),
    );
    let exchanges =
        exchanges.await?.into_iter().map(|effect| Affected::new(DestinationKind::Exchange, effect, 0));
    let mut affected: Vec<_> = queues.chain(exchanges).collect();
    affected.sort_by_cached_key(|it| {
        (Reverse((it.messages_at_risk, it.loses_a_setting(), !it.changes.is_empty())), it.name.clone())
    });
    let most_shown = if request.query.flag(ALL)? { usize::MAX } else { MOST_SHOWN };
    let is_reached = |it: &&Affected| it.policy_after.as_deref() == Some(request.segment("policy"));
    Ok(Whole(Preview {
        affected_count: affected.len(),
        reached_count: affected.iter().filter(is_reached).count(),
        losing_count: affected.iter().filter(|it| it.loses_a_setting()).count(),
        losses: Losses::new(&risks),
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
    let preview = request.read(preview)??;
    Ok(Whole(Consequences { changes: changes(&preview.settings), losses: Losses::new(&preview.risks) }))
}
