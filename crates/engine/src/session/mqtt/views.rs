//! Showing MQTT sessions to operators.

use super::queues::SessionQueue;
use crate::session::clients::Clients;
use crate::session::views::MqttSessionView;
use crate::state::State;
use crate::state::mqtt_sessions::MqttClient;

/// Names one session, which may have ended by the time it is looked up.
#[derive(Clone, Debug)]
pub struct MqttSessionId(MqttClient);

/// Lists come as ids, as in `ClientsReader`.
#[derive(Clone, Copy)]
pub struct MqttReader<'a> {
    pub(crate) clients: &'a Clients,
    pub(crate) state: &'a State,
}

impl MqttReader<'_> {
    /// In one virtual host, or in all.
    pub fn session_ids(self, vhost: Option<&str>) -> Vec<MqttSessionId> {
        let is_within = |(id, _): &&MqttClient| {
            vhost.is_none_or(|name| **self.state.catalog[*id].name() == *name.as_bytes())
        };
        self.state
            .mqtt_sessions
            .iter()
            .map(|(client, _)| client)
            .filter(is_within)
            .cloned()
            .map(MqttSessionId)
            .collect()
    }

    pub fn session_view(self, MqttSessionId(client): &MqttSessionId) -> Option<MqttSessionView> {
        let (session, catalog) = (self.state.mqtt_sessions.get(client)?, &self.state.catalog);
        let found = SessionQueue::OWN.map(|own| own.find(self.state, client));
        let queues = || found.iter().flatten().map(|&id| &self.state.queues[id]);
        let connection = self.clients.mqtt_connections.get(client).map(|id| &self.clients.connections[id]);
        Some(MqttSessionView {
            vhost: catalog[client.0].name().clone(),
            client_id: client.1.clone(),
            user: session.terms.user.clone(),
            backend: session.terms.backend.clone(),
            connection: connection.and_then(|it| it.identity(catalog)),
            expiry_seconds: session.terms.expiry_seconds,
            disconnected_at: session.disconnected_at,
            has_will: session.terms.will.is_some(),
            subscriptions: session.subscriptions().to_vec(),
            packets: session.packets().len(),
            queues: queues().map(|queue| queue.name().clone()).collect(),
            ready: queues().map(|queue| queue.ready().count).sum(),
            unacked: queues().map(|queue| queue.contents().unacked().count).sum(),
        })
    }

    pub fn session_count(self) -> usize {
        self.state.mqtt_sessions.iter().len()
    }

    /// How many there are, and what they count for against `mqtt.retained_max_bytes`.
    pub fn retained_totals(self) -> (usize, usize) {
        (self.state.retained.count(), self.state.retained.bytes())
    }
}
