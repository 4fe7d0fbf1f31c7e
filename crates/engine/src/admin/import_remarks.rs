//! Telling the operator where an imported policy acts otherwise than they may expect.

use leveret_model::{Policy, PolicyKind, Role};

use crate::catalog::policy;
use crate::catalog::policy::{Subject, keys};
use crate::catalog::vhost::Vhost;
use crate::queue::Queue;

/// A sentence for each policy of the queue that is not the one that RabbitMQ would choose, and one if the queue
/// `has_lost_exchange` for its dead letters.
pub(super) fn remarks_on(
    vhost: &Vhost,
    queue: &Queue,
    has_lost_exchange: bool,
) -> impl Iterator<Item = String> {
    let loss = has_lost_exchange.then(|| "has lost its dead-letter exchange to an imported policy".into());
    let differences =
        [PolicyKind::Ordinary, PolicyKind::Operator].map(|kind| difference_from_rabbitmq(vhost, queue, kind));
    differences
        .into_iter()
        .chain([loss])
        .flatten()
        .map(|remark| format!("{} {remark}", vhost.queue_resource(queue.name())))
}

fn difference_from_rabbitmq(vhost: &Vhost, queue: &Queue, kind: PolicyKind) -> Option<String> {
    let queue =
        Some(queue.definition()).filter(|it| it.role == Role::Ordinary && queue.policies().is_some())?;
    let candidates = vhost.policies_for(&queue.name);
    let (all, subject) = (candidates.iter().copied(), Subject::Queue(queue.kind));
    let barring_key = |policy: &Policy| keys::barred_in_rabbitmq(policy.definition.table(), queue.kind);
    let ours = policy::best(all.clone(), kind, subject, &queue.name)?;
    let key = barring_key(ours)?;
    let theirs = policy::best(all.filter(|it| barring_key(it).is_none()), kind, subject, &queue.name);
    Some(format!(
        "has the {}policy '{}', where RabbitMQ gives it {}: there, a policy with '{key}' does not match a {} \
             queue",
        if kind == PolicyKind::Operator { "operator " } else { "" },
        ours.name,
        theirs.map_or("none".into(), |policy| format!("'{}'", policy.name)),
        queue.kind.name(),
    ))
}
