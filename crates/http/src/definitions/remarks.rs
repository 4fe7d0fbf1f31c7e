//! What an import leaves otherwise than its document says, beyond what the engine reports.

use std::collections::HashSet;

use leveret_engine::{Engine, IGNORED_POLICY_KEYS};
use leveret_model::{Arguments, Definitions, Table, Value};
use leveret_node::{Handle, Stopped};

use super::Document;
use super::settings::Policy;
use crate::api::SLICE;

const MOST_KEYS_NAMED: usize = 5;

/// Why a foreign document is not imported.
pub(super) fn on_foreign(document: &Document) -> String {
    let keys: Vec<_> = document.others.keys().take(MOST_KEYS_NAMED).map(|key| format!("'{key}'")).collect();
    format!("the document has no definitions, only keys such as {}", keys.join(", "))
}

/// A list under an unknown key, such as `queus`, was meant to be imported. An export's `limits` repeat a parameter.
pub(super) fn on_unknown_lists(document: &Document) -> impl Iterator<Item = String> {
    let lists = document.others.iter().filter(|(_, value)| value.as_array().is_some_and(|it| !it.is_empty()));
    let unknown = lists.map(|(key, _)| key).filter(|key| *key != "limits");
    unknown.map(|key| format!("the list '{key}': definitions have no such key"))
}

pub(super) fn on_policy(policy: &Policy) -> Option<String> {
    let is_ignored = |key: &[u8]| IGNORED_POLICY_KEYS.iter().any(|ignored| ignored.as_bytes() == key);
    policy.definition().table().entries().all(|entry| is_ignored(entry.name)).then(|| {
        format!("policy '{}' in vhost '{}': none of its keys has an effect", policy.name, policy.vhost)
    })
}

/// The queues and exchanges that exist with other arguments or overrides. The engine reports only the
/// differences for which it would refuse a client's declaration.
pub(super) async fn differing(handle: &Handle, wanted: &Definitions) -> Result<Vec<String>, Stopped> {
    let mut found = in_slices(handle, &wanted.queues, |engine, queue| {
        let held =
            engine.topology().queue_view(engine.topology().queue_id(&queue.vhost, &queue.name)?)?.definition;
        let lacks_overrides = !queue.overrides.is_empty() && differ(&queue.overrides, &held.overrides);
        (lacks_overrides || differ(&queue.arguments, &held.arguments))
            .then(|| format!("queue '{}' in vhost '{}'", queue.name, queue.vhost))
    })
    .await?;
    let exchanges = in_slices(handle, &wanted.exchanges, |engine, exchange| {
        let id = engine.topology().exchange_id(&exchange.vhost, &exchange.name)?;
        differ(&exchange.arguments, &engine.topology().exchange_view(id)?.definition.arguments)
            .then(|| format!("exchange '{}' in vhost '{}'", exchange.name, exchange.vhost))
    });
    found.extend(exchanges.await?);
    Ok(found)
}

/// A remark for each of `differing` that the engine's remarks do not name.
pub(super) fn on_differing(differing: Vec<String>, of_engine: &[String]) -> Vec<String> {
    let named: HashSet<_> = of_engine
        .iter()
        .filter_map(|it| Some(it.split_once("' for ")?.1.split_once(": received")?.0))
        .collect();
    let unnamed = differing.into_iter().filter(|resource| !named.contains(resource.as_str()));
    unnamed
        .map(|resource| format!("kept as it was: {resource} exists with other arguments or overrides"))
        .collect()
}

async fn in_slices<T>(
    handle: &Handle,
    specs: &[T],
    look: impl Fn(&Engine, &T) -> Option<String>,
) -> Result<Vec<String>, Stopped> {
    let mut found = Vec::new();
    for slice in specs.chunks(SLICE) {
        found.extend(handle.read(|engine| Vec::from_iter(slice.iter().filter_map(|it| look(engine, it))))?);
        tokio::task::yield_now().await;
    }
    Ok(found)
}

/// An export spells out the queue's type, which the engine compares.
fn differ(one: &Arguments, other: &Arguments) -> bool {
    fn sorted(table: Table<'_>) -> Vec<(&[u8], Value<'_>)> {
        let entries = table.entries().filter(|entry| entry.name != b"x-queue-type");
        let mut entries: Vec<_> = entries.map(|entry| (entry.name, entry.value)).collect();
        entries.sort_by_key(|&(name, _)| name);
        entries
    }
    sorted(one.table()) != sorted(other.table())
}
