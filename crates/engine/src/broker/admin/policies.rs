//! Setting policies, and bringing live queues and exchanges into line with them.

use leveret_amqp091::Exception;

use super::{check_name, missing};
use crate::broker::Broker;
use crate::ids::{ExchangeId, QueueId, VhostId};
use crate::name::Name;
use crate::policy::{self, PoliciesInForce, Policy, PolicyKind, Subject};
use crate::queue::eras::Era;
use crate::record::Change;
use crate::specs::Put;

/// For trying a name against a pattern.
const POLICY_STEPS: u64 = 32;

impl Broker {
    /// In one virtual host, or in all.
    pub fn policies(&self, kind: PolicyKind, vhost: Option<&str>) -> impl Iterator<Item = &Policy> {
        let all = self.vhosts_within(vhost).flat_map(|vhost| vhost.policies.values());
        all.filter(move |policy| policy.kind == kind)
    }

    pub fn put_policy(&mut self, policy: &Policy) -> Result<Put, Exception> {
        policy::check(policy.definition.table(), |_| false)?;
        let (vhost, put) = self.store_policy(policy)?;
        self.apply_change(vhost, policy.kind, &policy.name);
        Ok(put)
    }

    /// `apply_policies` or `apply_change` must follow.
    pub(super) fn store_policy(&mut self, policy: &Policy) -> Result<(VhostId, Put), Exception> {
        check_name("policy", &policy.name)?;
        let vhost = self.existing_vhost(&policy.vhost)?;
        let (id, existed) =
            (vhost.definition.id, vhost.policies.contains_key(&(policy.kind, policy.name.clone())));
        self.commit(Change::PolicySet(policy.clone()));
        Ok((id, Put::given(existed)))
    }

    pub fn remove_policy(&mut self, kind: PolicyKind, vhost: &str, name: &str) -> Result<(), Exception> {
        let holder = self.existing_vhost(vhost.as_bytes())?;
        if !holder.policies.contains_key(&(kind, name.into())) {
            return Err(missing("policy", name.as_bytes()));
        }
        let vhost_id = holder.definition.id;
        self.commit(Change::PolicyCleared { vhost: vhost.into(), kind, name: name.into() });
        self.apply_change(vhost_id, kind, &name.into());
        Ok(())
    }

    pub(crate) fn apply_policies(&mut self, is_affected: impl Fn(VhostId) -> bool) {
        let queues = self.state.queues.values().chain(self.state.remains.values()).map(|it| &it.definition);
        let queues: Vec<_> = queues.filter(|it| is_affected(it.vhost)).map(|it| it.id).collect();
        let exchanges = self.state.exchanges.values().map(|it| &it.definition);
        let exchanges: Vec<_> = exchanges.filter(|it| is_affected(it.vhost)).map(|it| it.id).collect();
        self.govern_all(exchanges, queues);
    }

    /// This policy has been set or removed. Only what it governed, or matches now, can be affected.
    fn apply_change(&mut self, vhost: VhostId, kind: PolicyKind, name: &Name) {
        let holder = &self.state.vhosts[&vhost];
        let policy = holder.policies.get(&(kind, name.clone()));
        let matches = |subject, name: &[u8]| policy.is_some_and(|policy| policy.matches(subject, name));
        let queues = holder.queues.values().map(|id| &self.state.queues[id]);
        let remains = self.state.remains.values().filter(|queue| queue.definition.vhost == vhost);
        let queues = queues.chain(remains).filter(|queue| {
            queue.policies.as_ref().is_some_and(|it| it.name_of(kind) == Some(name))
                || matches(Subject::Queue(queue.definition.kind), &queue.definition.name)
        });
        let exchanges = holder.exchanges.values().map(|id| &self.state.exchanges[id]).filter(|exchange| {
            exchange.policy.as_ref() == Some(name) || matches(Subject::Exchange, &exchange.definition.name)
        });
        let exchanges = exchanges.map(|exchange| exchange.definition.id).collect();
        self.govern_all(exchanges, queues.map(|queue| queue.definition.id).collect());
    }

    fn govern_all(&mut self, exchanges: Vec<ExchangeId>, queues: Vec<QueueId>) {
        exchanges.into_iter().for_each(|id| self.govern_exchange(id));
        if queues.into_iter().filter(|&id| self.govern_queue(id)).count() > 0 {
            self.retime_deliveries();
        }
    }

    pub(crate) fn govern_exchange(&mut self, id: ExchangeId) {
        let exchange = self.state.exchanges.get_mut(&id).expect("the caller has found the exchange");
        let name = &exchange.definition.name;
        let policies = self.state.vhosts[&exchange.definition.vhost].policies_for(name);
        self.meter.add(POLICY_STEPS * policies.len() as u64);
        exchange.govern(PoliciesInForce::of_exchange(policies.into_iter(), name));
    }

    /// Returns whether its consumer timeouts have changed.
    pub(crate) fn govern_queue(&mut self, id: QueueId) -> bool {
        let is_retimed = self.apply_queue_policies(id);
        let new = Era { after_sequence: self.state.last_sequence, since: self.now };
        if let Some(queue) =
            self.state.queues.get(&id).filter(|queue| queue.eras_due(new) != queue.contents.eras)
        {
            self.commit(Change::ErasSet(id, queue.eras_due(new)));
        }
        let queue = self.state.holder(id).expect("the caller has found the queue");
        queue.equip(self.storage.salt);
        if queue.is_sorting_groups() {
            self.agenda.add(queue);
        }
        is_retimed
    }

    fn apply_queue_policies(&mut self, id: QueueId) -> bool {
        let state = &mut self.state;
        let queue = state.queues.get_mut(&id).or_else(|| state.remains.get_mut(&id));
        let queue = queue.expect("the caller has found the queue");
        let definition = &queue.definition;
        let policies = state.vhosts[&definition.vhost].policies_for(&definition.name);
        self.meter.add(POLICY_STEPS * policies.len() as u64);
        let found = PoliciesInForce::of_queue(policies.into_iter(), definition, &definition.overrides);
        if found == queue.policies {
            return false;
        }
        let before = queue.govern(found);
        // A `basic.get` may be waiting for groups that are no more.
        self.agenda.retries_gets = true;
        if queue.rules.expires_ms != before.expires_ms {
            queue.touch(self.now, &mut self.timers);
        }
        self.agenda.add(queue);
        let is_retimed = queue.rules.consumer_timeout_ms != before.consumer_timeout_ms
            || queue.rules.longest_lease_ms() != before.longest_lease_ms();
        if queue.rules.single_active_consumer != before.single_active_consumer
            && state.queues.contains_key(&id)
        {
            self.reseat_consumers(id);
        }
        is_retimed
    }

    /// The default for queues and consumers that have none of their own. It reaches the deliveries that
    /// are held already, and lasts until the broker stops.
    pub fn set_consumer_timeout(&mut self, timeout_ms: Option<u64>) {
        self.settings.consumer_timeout_ms = timeout_ms;
        self.retime_deliveries();
    }
}
