//! How each webhook is doing, as a list of parameters shows it. An export leaves this out.

use std::collections::HashMap;

use leveret_connectors::Attempts;
use leveret_engine::Engine;
use schemars::JsonSchema;
use serde::Serialize;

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
