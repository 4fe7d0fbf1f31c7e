//! The sessions of all MQTT clients, connected or not. Their messages are in ordinary queues.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use leveret_model::{Map, Name, Time, VhostId, split_shared_filter};

use crate::journal::mqtt_session::{MqttSession, MqttSessionChange};
use crate::journal::record::Change;

/// A session's virtual host and client id.
pub(crate) type MqttClient = (VhostId, Name);

#[derive(Debug, Default)]
pub(crate) struct MqttSessions {
    /// A snapshot shares each until it changes.
    sessions: BTreeMap<MqttClient, Arc<MqttSession>>,
    /// By `MqttSession::due_at`.
    due: BTreeSet<(Time, MqttClient)>,
    /// How many sessions have each shared subscription, by its whole filter.
    members: Map<(VhostId, Name), usize>,
    bytes: usize,
}

impl MqttSessions {
    pub fn get(&self, client: &MqttClient) -> Option<&MqttSession> {
        self.sessions.get(client).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&MqttClient, &MqttSession)> {
        self.sessions.iter().map(|(client, session)| (client, &**session))
    }

    pub fn first_due(&self) -> Option<&(Time, MqttClient)> {
        self.due.first()
    }

    pub fn has_members(&self, vhost: VhostId, filter: &Name) -> bool {
        self.members.contains_key(&(vhost, filter.clone()))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns `None` if there is no such session.
    #[must_use]
    pub fn apply(&mut self, client: MqttClient, change: MqttSessionChange) -> Option<()> {
        if matches!(change, MqttSessionChange::Connected(_)) && !self.sessions.contains_key(&client) {
            self.bytes += client.1.len() + MqttSession::default().bytes();
            self.sessions.insert(client.clone(), Arc::default());
        }
        let session = self.sessions.get_mut(&client)?;
        self.bytes -= session.bytes();
        session.due_at().map(|at| self.due.remove(&(at, client.clone())));
        let mut count =
            |filter: &Name, has_joined| count_member(&mut self.members, client.0, filter, has_joined);
        match &change {
            MqttSessionChange::Subscribed(new) if session.subscription(&new.filter).is_none() => {
                count(&new.filter, true)
            }
            MqttSessionChange::Unsubscribed(filter) if session.subscription(filter).is_some() => {
                count(filter, false)
            }
            MqttSessionChange::Deleted => {
                session.subscriptions().iter().for_each(|it| count(&it.filter, false));
                self.bytes -= client.1.len();
                return self.sessions.remove(&client).map(drop);
            }
            _ => {}
        }
        Arc::make_mut(session).apply(change);
        self.bytes += session.bytes();
        self.due.extend(session.due_at().map(|at| (at, client)));
        Some(())
    }

    pub fn forget_vhost(&mut self, vhost: VhostId) {
        let within = self.sessions.range((vhost, Name::default())..).map(|(client, _)| client);
        for client in within.take_while(|client| client.0 == vhost).cloned().collect::<Vec<_>>() {
            _ = self.apply(client, MqttSessionChange::Deleted);
        }
    }

    /// The changes that rebuild it as it is now. They can be taken outside the engine's lock.
    pub fn as_changes(&self) -> impl Iterator<Item = Change> + Send + use<> {
        let sessions: Vec<_> =
            self.sessions.iter().map(|(client, it)| (client.clone(), Arc::clone(it))).collect();
        sessions.into_iter().flat_map(|((vhost, id), session)| {
            session
                .as_changes()
                .map(|change| Change::MqttSession(vhost, id.clone(), change))
                .collect::<Vec<_>>()
        })
    }
}

fn count_member(members: &mut Map<(VhostId, Name), usize>, vhost: VhostId, filter: &Name, has_joined: bool) {
    if split_shared_filter(filter).is_some() {
        let key = (vhost, filter.clone());
        let before = members.remove(&key).unwrap_or(0);
        members.extend(Some((key, if has_joined { before + 1 } else { before - 1 })).filter(|it| it.1 > 0));
    }
}
