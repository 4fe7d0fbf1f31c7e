//! A publish that also sets a retained message or notes a QoS 2 packet. All of it is in one entry of the journal.

use leveret_model::{Name, Packet, Publish, PublishOutcome, SessionId};

use super::retained;
use crate::journal::mqtt_session::MqttSessionChange;
use crate::runtime::Context;
use crate::session::backlog::{Refusal, Wait};
use crate::session::clients::Clients;
use crate::session::publish::{Takers, publish_with};
use crate::state::State;
use crate::state::mqtt_sessions::MqttClient;

pub(super) fn publish(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, client): (SessionId, &MqttClient),
    publish: Publish<'_>,
    retained_topic: Option<&Name>,
    packet_id: Option<u16>,
) -> Result<(), Refusal> {
    if cx.storage.is_behind(true) {
        return Err(Refusal::Wait(Wait::Capacity));
    }
    let topic = retained_topic.map(|topic| (client.0, topic.clone()));
    topic.iter().try_for_each(|topic| retained::check_room(state, cx, topic, &publish.envelope))?;
    // A retained message is not lost for want of a subscriber, so it must not be kept as undelivered.
    let (publish, mut outcome) = (Publish { mandatory: topic.is_some(), ..publish }, None::<PublishOutcome>);
    let takers = if packet_id.is_some() { Takers::AllOrNone } else { Takers::Any };
    publish_with(clients, state, cx, at, &publish, takers, |_, _, given, _| outcome = Some(given))?;

    // If some queues have taken it beside a full one, it is the topic's latest. A duplicate may be older than that.
    if matches!(
        (outcome, takers),
        (None | Some(PublishOutcome::Routed | PublishOutcome::Unroutable), _)
            | (Some(PublishOutcome::QueueFull), Takers::Any)
    ) {
        topic.into_iter().for_each(|topic| retained::set(state, cx, topic, &publish.envelope));
    }
    if let Some(id) = packet_id.filter(|_| outcome.is_none_or(PublishOutcome::is_accepted)) {
        state.commit_mqtt(cx, client, MqttSessionChange::PacketSet(id, Packet::Received));
    }
    if let Some(outcome) = outcome {
        let batch = cx.storage.journal.await_all();
        clients.confirm_publishes(cx, at, 1, publish.envelope.persistent, outcome, batch);
    }
    Ok(())
}
