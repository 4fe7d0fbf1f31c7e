//! A queue's settings: which value holds and why, and overriding them for that queue alone.

use leveret_amqp091::{Exception, TableBuf, Value};

use crate::accounts::Access;
use crate::broker::Broker;
use crate::ids::QueueId;
use crate::name::Arguments;
use crate::policy::{self, PoliciesInForce, PolicyKind, Subject};
use crate::queue::rules::{self, Rules};
use crate::queue::{Queue, retry};
use crate::record::Change;
use crate::specs::Actor;

/// Of sources that agree on a value, the first is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingSource {
    Override,
    Argument,
    OperatorPolicy,
    Policy,
    Default,
}

impl SettingSource {
    pub const ALL: [Self; 5] =
        [Self::Override, Self::Argument, Self::OperatorPolicy, Self::Policy, Self::Default];

    pub fn name(self) -> &'static str {
        ["override", "argument", "operator_policy", "policy", "default"][self as usize]
    }
}

/// Every table is by policy key.
#[derive(Clone, Debug)]
pub struct QueueSettings {
    pub in_force: Arguments,
    /// What each source asks for, in the order of `SettingSource::ALL`.
    pub asked: [Arguments; 5],
}

impl QueueSettings {
    pub fn keys() -> impl Iterator<Item = &'static str> {
        rules::ARGUMENTS.iter().filter_map(policy::key)
    }

    /// `None` if no source says anything.
    pub fn source(&self, key: &str) -> Option<SettingSource> {
        let value = self.in_force.table().get(key).unwrap_or(Value::Void);
        let asked = |source: SettingSource| self.asked[source as usize].table().get(key);
        let is_replaced = |source| {
            matches!(source, SettingSource::Argument | SettingSource::Policy)
                && asked(SettingSource::Override).is_some()
        };
        SettingSource::ALL.into_iter().find(|&source| asked(source) == Some(value) && !is_replaced(source))
    }
}

pub(super) struct Governed {
    pub rules: Rules,
    /// The settings that make the rules, with the defaults.
    pub in_force: TableBuf,
    defaults: TableBuf,
}

impl Broker {
    /// The queue as it would be under these policies.
    pub(super) fn governed(&self, queue: &Queue, policies: Option<&PoliciesInForce>) -> Governed {
        let arguments = policy::effective_arguments(
            Subject::Queue(queue.definition.kind),
            &queue.definition.arguments,
            policies,
        );
        let rules = Rules::new(&queue.definition, arguments.as_table());
        let form = rules.pauses.as_ref().map(retry::Pauses::form);
        let heeded =
            rules::ARGUMENTS.iter().filter(|it| !retry::is_displaced(it.name, |name| Some(name) == form));
        let (mut in_force, mut defaults) =
            (policy::by_key(heeded, arguments.as_table()), TableBuf::default());
        let implied = [
            ("consumer-timeout", self.settings.consumer_timeout_ms),
            ("delivery-limit", rules.delivery_limit),
        ];
        for (key, value) in implied {
            if let Some(value) = value.filter(|_| in_force.as_table().get(key).is_none()) {
                for table in [&mut in_force, &mut defaults] {
                    table.push(key, Value::Integer(value.cast_signed()));
                }
            }
        }
        Governed { rules, in_force, defaults }
    }

    pub fn queue_settings(&self, id: QueueId) -> Option<QueueSettings> {
        let queue = self.state.queues.get(&id)?;
        let (policies, all) =
            (queue.policies.as_deref(), &self.state.vhosts[&queue.definition.vhost].policies);
        let ordinary = policies.and_then(|it| all.get(&(PolicyKind::Ordinary, it.policy.clone()?)));
        let Governed { in_force, defaults, .. } = self.governed(queue, policies);
        let asked = [
            queue.definition.overrides.clone(),
            policy::by_key(rules::ARGUMENTS, queue.definition.arguments.table()).as_table().into(),
            policies.map(|it| it.operator_definition.clone()).unwrap_or_default(),
            ordinary.map(|it| it.definition.clone()).unwrap_or_default(),
            defaults.as_table().into(),
        ];
        Some(QueueSettings { in_force: in_force.as_table().into(), asked })
    }

    /// Replaces all the queue's overrides. They last as long as it does.
    pub fn set_overrides(
        &mut self,
        actor: Actor<'_>,
        vhost: &str,
        queue: &str,
        overrides: &Arguments,
    ) -> Result<(), Exception> {
        let id = self.check_overrides(actor, vhost, queue, overrides)?;
        self.commit(Change::OverridesSet(id, overrides.clone()));
        if self.govern_queue(id) {
            self.retime_deliveries();
        }
        Ok(())
    }

    pub(super) fn check_overrides(
        &self,
        actor: Actor<'_>,
        vhost: &str,
        queue: &str,
        overrides: &Arguments,
    ) -> Result<QueueId, Exception> {
        let (caller, name) = (self.caller_for(actor, vhost)?, queue.as_bytes());
        self.permit_queue(&caller, Access::Configure, name)?;
        let id = self.existing_queue(&caller, name)?;
        policy::check_overrides(overrides.table())?;
        let onward = overrides.table().get("dead-letter-exchange");
        self.permit_forwarding(&caller, self.queue_resource(caller.vhost, name), onward)?;
        Ok(id)
    }
}
