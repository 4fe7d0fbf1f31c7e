//! The events that a change to the definitions makes. Every change passes here before it is applied, so no
//! command, import or client can make one that the trail lacks.
//!
//! Deletions and purges are told where they are made, since only there is their number of messages known.

use leveret_model::{
    AuditEvent, Binding, Destination, ExchangeDefinition, Name, PolicyKind, QueueDefinition, Role, TableBuf,
    User, Value, VhostDefinition,
};
use smallvec::SmallVec;

use super::redaction::redacted;
use super::values;
use crate::catalog::Catalog;
use crate::catalog::arguments::queue::EXPIRES;
use crate::catalog::resource::RESERVED_PREFIX;
use crate::catalog::vhost::Vhost;
use crate::journal::record::Change;
use crate::queue::table::Queues;
use crate::routing::exchanges::Exchanges;

type Events = SmallVec<[AuditEvent; 1]>;

/// Whether it is meant to outlast its clients. The others come and go by the thousand.
pub(crate) fn is_lasting_queue(queue: &QueueDefinition) -> bool {
    queue.survives_restart() && !queue.auto_delete && queue.arguments.table().get(EXPIRES).is_none()
}

pub(crate) fn is_lasting_exchange(exchange: &ExchangeDefinition) -> bool {
    exchange.durable && !exchange.auto_delete
}

/// Whether operators know it as a queue.
pub(crate) fn is_listed(queue: &QueueDefinition) -> bool {
    queue.role == Role::Ordinary || queue.role.is_fallback()
}

pub(crate) fn is_built_in(exchange: &ExchangeDefinition) -> bool {
    exchange.name.is_empty() || exchange.name.starts_with(RESERVED_PREFIX)
}

/// The state that a change is about to be made to.
#[derive(Clone, Copy)]
pub(crate) struct Before<'a> {
    pub catalog: &'a Catalog,
    pub exchanges: &'a Exchanges,
    pub queues: &'a Queues,
}

/// No event if the values stay the same, as when a tool applies its configuration again.
fn changed(event: AuditEvent, before: Option<TableBuf>, after: Option<TableBuf>) -> Events {
    (before != after).then(|| event.with_values(before, after)).into_iter().collect()
}

fn policy_words(kind: PolicyKind) -> (&'static str, &'static str) {
    match kind {
        PolicyKind::Ordinary => ("policy", "policy"),
        PolicyKind::Operator => ("operator.policy", "operator_policy"),
    }
}

impl<'a> Before<'a> {
    /// Whether the change concerns only things that are meant to last.
    pub fn is_lasting(self, change: &Change) -> bool {
        match change {
            Change::QueueDeclared(queue) => is_lasting_queue(queue),
            Change::ExchangeDeclared(exchange) => is_lasting_exchange(exchange),
            Change::Bound(binding) | Change::Unbound(binding) => {
                is_lasting_exchange(self.exchanges[binding.source].definition())
                    && match binding.destination {
                        Destination::Queue(id) => is_lasting_queue(self.queues[id].definition()),
                        Destination::Exchange(id) => is_lasting_exchange(self.exchanges[id].definition()),
                    }
            }
            _ => true,
        }
    }

    pub fn describe(self, change: &Change) -> Events {
        match change {
            Change::VhostSet(new) => self.of_vhost(new),
            Change::UserSet(new) => self.of_user(new),
            Change::UserDeleted(name) => {
                let before = self.catalog.users().get(name).map(values::of_user);
                changed(AuditEvent::new("user.deleted", "user", name), before, None)
            }
            // The renewal of a token is no new login.
            Change::ConsoleLoginBegun(login)
                if !self.catalog.console_logins().contains_key(&login.cookie_digest) =>
            {
                [AuditEvent::new("user.authentication.success", "user", &login.user)].into()
            }
            Change::ExchangeDeclared(new) if !is_built_in(new) => {
                let event = AuditEvent::new("exchange.created", "exchange", &new.name);
                changed(event.within(self.catalog[new.vhost].name()), None, Some(values::of_exchange(new)))
            }
            Change::QueueDeclared(new) if is_listed(new) => {
                changed(self.about_queue("queue.created", new), None, Some(values::of_queue(new)))
            }
            Change::OverridesSet(id, new) => {
                let queue = self.queues[*id].definition();
                let [before, after] = [&queue.overrides, new].map(|it| Some(it.table().to_buf()));
                changed(self.about_queue("queue.overrides.set", queue), before, after)
            }
            &Change::PauseSet(id, is_paused) if is_listed(self.queues[id].definition()) => {
                let (queue, action) =
                    (self.queues[id].definition(), if is_paused { "queue.paused" } else { "queue.resumed" });
                let [before, after] =
                    [queue.is_paused, is_paused].map(|it| Some(TableBuf::of([("paused", Value::Bool(it))])));
                changed(self.about_queue(action, queue), before, after)
            }
            Change::Bound(binding) => [self.of_binding(binding, true)].into(),
            Change::Unbound(binding) => [self.of_binding(binding, false)].into(),
            Change::GlobalParameterSet(name, new) => {
                let old = self.catalog.global_parameters().get(name);
                of_parameter("global", name, old.map(String::as_str), new.as_deref()).into_iter().collect()
            }
            Change::ClusterSet(new) => {
                let names = [&self.catalog.cluster().name, &new.name];
                let [before, after] =
                    names.map(|it| Some(TableBuf::of([("value", Value::text(it.as_ref()?))])));
                changed(about_parameter("parameter.set", "global", "cluster_name"), before, after)
            }
            _ => self.of_setting(change).unwrap_or_default(),
        }
    }

    pub fn about_queue(self, action: &str, queue: &QueueDefinition) -> AuditEvent {
        AuditEvent::new(action, "queue", &queue.name).within(self.catalog[queue.vhost].name())
    }

    pub fn of_binding(self, binding: &Binding, is_new: bool) -> AuditEvent {
        let source = self.exchanges[binding.source].definition();
        let destination = match binding.destination {
            Destination::Queue(id) => self.queues[id].name(),
            Destination::Exchange(id) => &self.exchanges[id].definition().name,
        };
        let kind = binding.destination.kind().name();
        let values = Some(TableBuf::of([
            ("source_name", Value::Text(&source.name)),
            ("source_kind", Value::text("exchange")),
            ("destination_name", Value::Text(destination)),
            ("destination_kind", Value::text(kind)),
            ("routing_key", Value::Text(&binding.routing_key)),
            ("arguments", Value::Table(values::arguments(binding.arguments.table()).as_table())),
        ]));
        let (action, before, after) =
            if is_new { ("binding.created", None, values) } else { ("binding.deleted", values, None) };
        AuditEvent::new(action, kind, destination)
            .within(self.catalog[source.vhost].name())
            .with_values(before, after)
    }

    fn of_vhost(self, new: &VhostDefinition) -> Events {
        let old = self.catalog.vhost(new.id).map(Vhost::definition);
        let action = match old {
            None => "vhost.created",
            Some(_) if new.is_deleted => "vhost.deleted",
            Some(old) if old.limits != new.limits => "vhost.limits.set",
            Some(_) => "vhost.updated",
        };
        let mut event = AuditEvent::new(action, "vhost", &new.name).within(&new.name);
        if new.is_deleted {
            let vhost = &self.catalog[new.id];
            let delays = vhost.exchanges().values().filter_map(|&id| self.exchanges[id].delay_queue());
            let holders = vhost.queues().values().copied().chain(vhost.undelivered()).chain(delays);
            event = event.with_messages(holders.map(|id| self.queues[id].message_count()).sum());
        }
        changed(event, old.map(values::of_vhost), (!new.is_deleted).then(|| values::of_vhost(new)))
    }

    fn of_user(self, new: &User) -> Events {
        let old = self.catalog.users().get(&new.name);
        let event = |action| {
            AuditEvent::new(action, "user", &new.name)
                .with_values(old.map(values::of_user), Some(values::of_user(new)))
        };
        let Some(old) = old else { return [event("user.created")].into() };
        let changes = [
            ("user.password.changed", old.password != new.password),
            ("user.tags.set", old.tags != new.tags),
            ("user.limits.set", old.limits != new.limits),
            ("user.accepted", old.is_unaccepted && !new.is_unaccepted),
        ];
        changes.into_iter().filter(|&(_, is_made)| is_made).map(|(action, _)| event(action)).collect()
    }

    /// For a permission, a policy or a parameter.
    fn of_setting(self, change: &Change) -> Option<Events> {
        let named = |vhost: &Name| self.catalog.vhost_named(vhost);
        let permission = |action, vhost: &Name, user: &Name, after| {
            let before = named(vhost)?.permissions().get(user).map(values::of_permission);
            Some(changed(AuditEvent::new(action, "user", user).within(vhost), before, after))
        };
        let topic_permission = |action, vhost: &Name, user: &Name, exchange: &Name, after| {
            let before = named(vhost)?.topic_permissions().get(user).and_then(|all| all.get(exchange));
            let event = AuditEvent::new(action, "user", user).within(vhost);
            Some(changed(event, before.map(values::of_topic_permission), after))
        };
        let policy = |verb, vhost: &Name, kind, name: &Name, after| {
            let (before, (subject, kind)) =
                (named(vhost)?.policies().get(&(kind, name.clone())), policy_words(kind));
            let event = AuditEvent::new(format!("{subject}.{verb}"), kind, name).within(vhost);
            Some(changed(event, before.map(values::of_policy), after))
        };
        let parameter = |vhost: &Name, component: &str, name: &str, new: Option<&str>| {
            let old = named(vhost)?.parameters().get(&(component.into(), name.into()));
            Some([of_parameter(component, name, old.map(|it| &*it.value), new)?.within(vhost)].into())
        };
        match change {
            Change::PermissionSet(new) => {
                permission("permission.created", &new.vhost, &new.user, Some(values::of_permission(new)))
            }
            Change::PermissionCleared { vhost, user } => permission("permission.deleted", vhost, user, None),
            Change::TopicPermissionSet(new) => {
                let after = Some(values::of_topic_permission(new));
                topic_permission("topic.permission.created", &new.vhost, &new.user, &new.exchange, after)
            }
            Change::TopicPermissionCleared { vhost, user, exchange } => {
                topic_permission("topic.permission.deleted", vhost, user, exchange, None)
            }
            Change::PolicySet(new) => {
                policy("set", &new.vhost, new.kind, &new.name, Some(values::of_policy(new)))
            }
            Change::PolicyCleared { vhost, kind, name } => policy("cleared", vhost, *kind, name, None),
            Change::ParameterSet(new) => parameter(&new.vhost, &new.component, &new.name, Some(&new.value)),
            Change::ParameterCleared { vhost, component, name } => parameter(vhost, component, name, None),
            _ => None,
        }
    }
}

fn about_parameter(action: &str, component: &str, name: &str) -> AuditEvent {
    AuditEvent::new(action, "parameter", name.as_bytes())
        .with_details(&TableBuf::of([("component", Value::text(component))]))
}

fn of_parameter(component: &str, name: &str, old: Option<&str>, new: Option<&str>) -> Option<AuditEvent> {
    let action = if new.is_some() { "parameter.set" } else { "parameter.cleared" };
    (old != new).then(|| {
        about_parameter(action, component, name)
            .with_values(old.map(|old| redacted(old, None)), new.map(|new| redacted(new, old)))
    })
}
