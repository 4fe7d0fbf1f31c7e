//! Switching a queue's features on and off as its arguments and policies say.

use std::sync::Arc;

use super::Queue;
use super::groups::Groups;
use super::ledger::Ledger;
use super::rules::Rules;
use crate::catalog::policy::PoliciesInForce;
use crate::journal::features::{EnabledSince, Features, LedgerEnd};
use crate::storage::index::key::Salt;

/// Puts these policies into effect. Returns the rules that held before, unless the policies are the same.
pub(crate) fn set_policies(queue: &mut Queue, policies: Option<Box<PoliciesInForce>>) -> Option<Rules> {
    if policies == queue.policies {
        return None;
    }
    let rules = Rules::under(&queue.definition, policies.as_deref());
    queue.policies = policies;
    queue.contents.forget_deadlines();
    Some(Arc::unwrap_or_clone(std::mem::replace(&mut queue.rules, rules.into())))
}

/// For the undelivered messages and the audit trail, whose times to live are settings of the node.
pub(crate) fn set_message_ttl(queue: &mut Queue, ttl_ms: u64) {
    Arc::make_mut(&mut queue.rules).message_ttl_ms = Some(ttl_ms);
}

/// Gives the queue the groups and the ledger that its rules and its journalled features call for.
pub(crate) fn init_features(queue: &mut Queue, salt: Salt) {
    let (features, rules) = (&queue.contents.features, &queue.rules);
    if queue.groups.as_ref().map(|groups| groups.by()) != rules.group_by.as_ref() {
        let wanted = rules.group_by.clone().zip(features.groups);
        queue.groups = wanted.map(|(by, enabled)| Box::new(Groups::new(by, enabled, salt)));
    }
    if let Some((image, groups)) = queue.groups_image.take().zip(queue.groups.as_mut()) {
        groups.adopt(*image);
    }
    let end = features.ledger_end.as_ref().filter(|end| end.drained_at.is_none());
    let terms =
        rules.ledger_ttl_ms.map(|ttl_ms| (ttl_ms, &rules.ids)).or(end.map(|end| (end.ttl_ms, &end.ids)));
    queue.ledger = terms.zip(features.ledger).map(|((ttl_ms, ids), enabled)| {
        let mut ledger =
            queue.ledger.take().unwrap_or_else(|| Box::new(Ledger::new(&queue.definition, enabled, salt)));
        ledger.configure(ttl_ms, enabled, ids.clone(), end.map(|end| end.last_sequence));
        ledger
    });
}

/// The features that the queue's rules call for. `new` is for those that are switched on now.
pub(crate) fn features_due(queue: &Queue, new: EnabledSince) -> Features {
    let (features, rules) = (&queue.contents.features, &queue.rules);
    let (ledger, ledger_end) = ledger_due(queue, new);
    Features {
        deduplication: rules.deduplication.as_ref().map(|_| features.deduplication.unwrap_or(new)),
        groups: rules.group_by.as_ref().map(|_| features.groups.unwrap_or(new)),
        ledger,
        ledger_end,
    }
}

fn ledger_due(queue: &Queue, new: EnabledSince) -> (Option<EnabledSince>, Option<Box<LedgerEnd>>) {
    let (Features { ledger: enabled, ledger_end: end, .. }, now) = (&queue.contents.features, new.since);
    if let Some(ttl_ms) = queue.rules.ledger_ttl_ms {
        let since = match &queue.ledger {
            _ if end.is_some() => Some(now),
            // A longer time to live brings nothing back.
            Some(ledger) if ledger.ttl_ms() < ttl_ms => Some(ledger.kept_since(now)),
            _ => None,
        };
        return (
            Some(
                enabled
                    .map_or(new, |enabled| EnabledSince { since: since.unwrap_or(enabled.since), ..enabled }),
            ),
            None,
        );
    }
    let ending = queue.ledger.as_ref().map(|ledger| Box::new(ledger.end(new.after_sequence)));
    let Some(mut end) = end.clone().or(ending) else { return (None, None) };
    if !holds_any_through(queue, end.last_sequence) {
        end.drained_at.get_or_insert(now);
    }
    let is_over = end.drained_at.is_some_and(|at| at.plus_ms(end.ttl_ms) <= now);
    if is_over { (None, None) } else { (*enabled, Some(end)) }
}

fn holds_any_through(queue: &Queue, sequence: u64) -> bool {
    queue.contents.id_sets().any(|ids| ids.first().is_some_and(|id| id.sequence() <= sequence))
}

/// Whether its ledger is switched off, and has finished its last history.
pub(crate) fn has_drained_ledger(queue: &Queue) -> bool {
    let end = queue.contents.features.ledger_end.as_ref();
    end.is_some_and(|end| end.drained_at.is_none() && !holds_any_through(queue, end.last_sequence))
}
