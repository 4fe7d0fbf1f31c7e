//! Keeping retained messages, and giving them to a new subscription through its queue.

use std::ops::Bound;

use bytes::BytesMut;
use leveret_model::{
    Envelope, Error, ErrorKind, Message, MqttReply, Name, RETAINED_FOR, TableBuf, Value, topic_matches,
};

use super::queues::SessionQueue;
use crate::enqueue::insert::IfFull;
use crate::enqueue::put;
use crate::journal::record::Change;
use crate::meter::MESSAGE_STEPS;
use crate::queue::Queue;
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::session::backlog::Wait;
use crate::state::State;
use crate::state::mqtt_sessions::MqttClient;
use crate::state::retained::{Topic, expires_at};

/// One request looks at so many topics, and copies about so much.
const TOPICS_PER_REQUEST: usize = 16 * SLICE;
const BYTES_PER_REQUEST: usize = 1 << 20;

pub(super) fn check_room(
    state: &State,
    cx: &Context,
    topic: &Topic,
    message: &Envelope<'_>,
) -> Result<(), Error> {
    let (bytes, max_bytes) =
        (message.bytes_beside_body() + message.body.len(), cx.settings.mqtt.retained_max_bytes);
    if message.body.is_empty() || state.retained.has_room(topic, bytes, max_bytes) {
        return Ok(());
    }
    let reason = format!("retained messages would take more than mqtt.retained_max_bytes ({max_bytes})");
    Err(ErrorKind::ResourceExhausted.because(reason))
}

/// An empty body deletes the topic's message.
pub(super) fn set(state: &mut State, cx: &mut Context, topic: Topic, message: &Envelope<'_>) {
    // It gets buffers of its own, or it would keep those of a whole read.
    let copy = || Message::new(&Envelope { body_owner: None, ..*message }, cx.now, &mut BytesMut::new());
    let message = (!message.body.is_empty()).then(copy);
    if message.is_some() || state.retained.contains(&topic) {
        state.commit(cx, Change::Retained(topic.0, topic.1, message));
        state.set_mqtt_timer(cx);
    }
}

/// A shared subscription gets none. The copies go no faster than the client takes them, so they need not wait for an
/// alarm, and a length limit loses none.
pub(super) fn send(
    state: &mut State,
    cx: &mut Context,
    client: &MqttClient,
    filter: &Name,
    after: Option<&Name>,
) -> Result<MqttReply, Wait> {
    let own = state.mqtt_sessions.get(client).and_then(|it| it.subscription(filter)).map(SessionQueue::of);
    let Some(queue) = own.filter(|it| !it.is_shared()).and_then(|it| it.find(state, client)) else {
        return Ok(MqttReply::RetainedSent(None));
    };
    let (mut matching, mut last) = next_matching(state, cx, client, filter, after);
    if let fitting = count_fitting(&state.queues[queue], &matching)
        && fitting < matching.len()
    {
        matching.truncate(fitting);
        let Some((topic, _)) = matching.last() else { return Ok(MqttReply::RetainedDeferred) };
        last = Some(topic.clone());
    }
    if !matching.is_empty() && (cx.storage.is_behind(true) || cx.storage.is_behind(false)) {
        return Err(Wait::Capacity);
    }
    let annotations = TableBuf::of([(RETAINED_FOR, Value::Text(filter))]);
    cx.meter.add(MESSAGE_STEPS * matching.len() as u64);
    for (_, message) in matching {
        let ttl_ms = expires_at(&message).map(|at| at.0.saturating_sub(cx.now.0));
        let copy = Envelope { annotations: annotations.as_table(), ttl_ms, ..message.envelope() };
        let stored = state.queues[queue].stores(&cx.storage.journal, &copy);
        put::enqueue(state, cx, &[queue], &copy, stored, IfFull::Refuse);
    }
    Ok(MqttReply::RetainedSent(last))
}

/// How many of the first messages the queue takes now. An empty one takes one, as no delivery would end the wait.
fn count_fitting(queue: &Queue, messages: &[(Name, Message)]) -> usize {
    let (ready, mut bytes) = (queue.ready(), 0);
    if ready.count >= SLICE as u64 || ready.bytes >= BYTES_PER_REQUEST as u64 {
        return 0;
    }
    let fits = |(count, (_, message)): &(u64, &(Name, Message))| {
        bytes += message.envelope().body.len() as u64;
        queue.length_limits().have_room_for(*count, bytes)
    };
    (1..).zip(messages).take_while(fits).count().max(usize::from(ready.count == 0))
}

fn next_matching(
    state: &State,
    cx: &Context,
    client: &MqttClient,
    filter: &Name,
    after: Option<&Name>,
) -> (Vec<(Name, Message)>, Option<Name>) {
    // `a/#` matches `a` too, so the prefix ends before the slash.
    let wildcard = filter.iter().position(|byte| b"+#".contains(byte));
    let prefix = wildcard.map_or(&**filter, |index| &filter[..index.saturating_sub(1)]);
    let start = after.cloned().map_or_else(|| Bound::Included(prefix.into()), Bound::Excluded);
    let candidates = state.retained.from(client.0, start).take_while(|(topic, _)| topic.starts_with(prefix));
    let (mut matching, mut bytes) = (Vec::new(), 0);
    for (count, (topic, message)) in
        (1..).zip(candidates.take(if wildcard.is_some() { usize::MAX } else { 1 }))
    {
        cx.meter.add_each(1 + topic.len() / 16);
        bytes += topic.len();
        if topic_matches(filter, topic) && expires_at(message).is_none_or(|at| at > cx.now) {
            bytes += message.encoded_len();
            matching.push((topic.clone(), message.clone()));
        }
        if count == TOPICS_PER_REQUEST || matching.len() == SLICE || bytes >= BYTES_PER_REQUEST {
            return (matching, Some(topic.clone()));
        }
    }
    (matching, None)
}
