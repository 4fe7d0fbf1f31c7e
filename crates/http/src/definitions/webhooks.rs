//! Whether a webhook can be set, and how each is doing, as a list of parameters shows it. An export leaves that out.

use std::collections::HashMap;

use leveret_connectors::Attempts;
use leveret_engine::Engine;
use leveret_model::{Parameter, QueueSpec, QueueType, Value};
use leveret_node::{Handle, Stopped};
use schemars::JsonSchema;
use serde::Serialize;

use super::settings::WEBHOOK;

#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum State {
    /// Its queue does not exist, or is exclusive to a connection or a consumer.
    #[default]
    WaitingForQueue,
    /// Another consumer is the queue's single active one.
    StandingBy,
    /// Its server has asked for a pause.
    Paused,
    /// Some of its requests have failed, and messages of its queue wait for a retry.
    Retrying,
    Running,
}

/// The counts begin when the webhook finds its queue, and again after a restart or a change of leader.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "WebhookStatus")]
pub(crate) struct Status {
    state: State,
    /// The messages that its server has taken.
    delivered: u64,
    /// The deliveries that have failed, or were given back for a pause.
    not_delivered: u64,
    in_flight: u32,
    /// The messages of its queue that wait for a retry.
    waiting: u64,
    /// Why its latest failed request has failed, even if others have succeeded since.
    last_error: Option<String>,
}

/// Why the parameter cannot be set, if it is a webhook on a stream that exists, or that is among `coming`.
pub(crate) fn refusal(
    handle: &Handle,
    parameter: &Parameter,
    coming: &[QueueSpec],
) -> Result<Option<String>, Stopped> {
    if parameter.component != WEBHOOK {
        return Ok(None);
    }
    let value: serde_json::Value = serde_json::from_str(&parameter.value).unwrap_or_default();
    let (vhost, queue) = (parameter.vhost.to_string(), value["queue"].as_str().unwrap_or_default());
    let existing = handle.read(|engine| {
        Some(engine.topology().queue_view(engine.topology().queue_id(&vhost, queue)?)?.stream.is_some())
    })?;
    let declares_it = |spec: &QueueSpec| {
        (&*spec.vhost, &*spec.name) == (&vhost, queue)
            && spec.arguments.table().get("x-queue-type") == Some(Value::text(QueueType::Stream.name()))
    };
    Ok(existing.unwrap_or_else(|| coming.iter().any(declares_it)).then(|| {
        format!(
            "webhook '{}' in vhost '{vhost}': '{queue}' is a stream, which has no webhooks. Bind a queue beside it",
            parameter.name
        )
    }))
}

/// By virtual host and name. A webhook that is not consuming has no entry.
pub(super) fn statuses(engine: &Engine, attempts: &Attempts) -> HashMap<(String, String), Status> {
    let statuses = engine.clients().webhook_views().into_iter().map(|view| {
        let (delivered, in_flight, waiting) = (view.deliveries.acknowledged, view.unacked, view.waiting);
        let not_delivered = view.deliveries.total().saturating_sub(delivered + u64::from(in_flight));
        let state = match () {
            () if view.is_standing_by => State::StandingBy,
            () if view.is_paused => State::Paused,
            () if not_delivered > 0 && waiting > 0 => State::Retrying,
            () => State::Running,
        };
        let (vhost, name) = (view.vhost.to_string(), view.name.to_string());
        let last_error = attempts.last_error(&vhost, &name);
        ((vhost, name), Status { state, delivered, not_delivered, in_flight, waiting, last_error })
    });
    statuses.collect()
}
