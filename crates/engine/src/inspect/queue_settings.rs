//! A queue's settings: which value holds, and why.

use leveret_model::{Arguments, PolicyKind, QueueType, TableBuf, Value};

use crate::catalog::arguments::known_to;
use crate::catalog::arguments::queue::is_displaced;
use crate::catalog::policy::{PoliciesInForce, Subject};
use crate::catalog::{Catalog, policy};
use crate::queue::Queue;
use crate::queue::retry::RetryDelays;
use crate::queue::rules::Rules;
use crate::settings::Settings;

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
    kind: QueueType,
    pub in_force: Arguments,
    /// What each source asks for, in the order of `SettingSource::ALL`.
    pub asked: [Arguments; 5],
}

impl QueueSettings {
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        known_to(self.kind).iter().filter_map(policy::key)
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

pub(super) struct Effective {
    /// The settings that make the rules, with the defaults.
    pub in_force: TableBuf,
    defaults: TableBuf,
}

impl Effective {
    /// The queue as it would be under these policies.
    pub fn under(queue: &Queue, policies: Option<&PoliciesInForce>, settings: &Settings) -> Self {
        let arguments = policy::effective_arguments(
            Subject::Queue(queue.definition().kind),
            &queue.definition().arguments,
            policies,
        );
        let rules = Rules::new(queue.definition(), arguments.as_table());
        let form = rules.retry_delays.as_ref().map(RetryDelays::form);
        let applying = known_to(queue.definition().kind)
            .iter()
            .filter(|it| !is_displaced(it.name, |name| Some(name) == form));
        let (mut in_force, mut defaults) =
            (policy::by_key(applying, arguments.as_table()), TableBuf::default());
        let implied =
            [("consumer-timeout", settings.consumer_timeout_ms), ("delivery-limit", rules.delivery_limit)];
        for (key, value) in implied {
            if let Some(value) = value.filter(|_| in_force.as_table().get(key).is_none()) {
                for table in [&mut in_force, &mut defaults] {
                    table.push(key, Value::Integer(value.cast_signed()));
                }
            }
        }
        Self { in_force, defaults }
    }
}

impl QueueSettings {
    pub(super) fn of(queue: &Queue, catalog: &Catalog, settings: &Settings) -> Self {
        let (policies, all) = (queue.policies(), catalog[queue.vhost()].policies());
        let ordinary = policies.and_then(|it| all.get(&(PolicyKind::Ordinary, it.policy.clone()?)));
        let Effective { in_force, defaults } = Effective::under(queue, policies, settings);
        let kind = queue.definition().kind;
        let asked = [
            queue.definition().overrides.clone(),
            policy::by_key(known_to(kind), queue.definition().arguments.table()).as_table().into(),
            policies.map(|it| it.operator_definition.clone()).unwrap_or_default(),
            ordinary.map(|it| it.definition.clone()).unwrap_or_default(),
            defaults.as_table().into(),
        ];
        Self { kind, in_force: in_force.as_table().into(), asked }
    }
}
