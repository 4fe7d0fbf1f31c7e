//! The parameters that define upstreams and sets of them, with RabbitMQ's keys.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU64};
use std::time::Duration;

use leveret_client::Uri;
use leveret_model::federation::UpstreamChoice;
use leveret_model::{Parameter, Pattern};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::definition::{
    AckMode, Invalid, MIN_RECONNECT_DELAY, ShortText, Uris, parse, prefetch, reconnect_delay,
};

pub const UPSTREAM: &str = "federation-upstream";
pub const UPSTREAM_SET: &str = "federation-upstream-set";
/// The set that needs no parameter.
const ALL: &str = "all";

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum QueueType {
    #[default]
    Classic,
    Quorum,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CleanupMode {
    #[default]
    Default,
    Never,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ChannelUseMode {
    Multiple,
    Single,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct Keys {
    uri: Value,
    pub exchange: Option<ShortText>,
    pub queue: Option<ShortText>,
    pub consumer_tag: Option<ShortText>,
    prefetch_count: Option<u64>,
    reconnect_delay: Option<f64>,
    pub max_hops: Option<NonZeroU16>,
    pub expires: Option<NonZeroU64>,
    pub message_ttl: Option<u64>,
    #[serde(default)]
    pub queue_type: QueueType,
    #[serde(default)]
    pub trust_user_id: bool,
    #[serde(default)]
    pub resource_cleanup_mode: CleanupMode,
    /// This and the next two are ways to tune RabbitMQ, and change nothing here.
    #[serde(rename = "ack-mode")]
    _ack_mode: Option<AckMode>,
    #[serde(rename = "bind-nowait")]
    _bind_nowait: Option<bool>,
    #[serde(rename = "channel-use-mode")]
    _channel_use_mode: Option<ChannelUseMode>,
}

pub(super) struct Upstream {
    pub uris: Vec<Uri>,
    pub prefetch: u16,
    pub reconnect_delay: Duration,
    pub keys: Keys,
}

impl Upstream {
    /// A URI without a path names the downstream's own virtual host.
    pub fn parse(value: &Value, vhost: &[u8]) -> Result<Self, Invalid> {
        let keys: Keys = parse(value)?;
        Ok(Self {
            uris: Uris::parse(&keys.uri, vhost).map_err(|cause| Invalid(format!("uri: {cause}")))?.0,
            prefetch: prefetch(keys.prefetch_count),
            // Unlike a shovel, a federation link takes 0 as no delay.
            reconnect_delay: reconnect_delay(keys.reconnect_delay)?.unwrap_or(MIN_RECONNECT_DELAY),
            keys,
        })
    }

    pub fn max_hops(&self) -> i64 {
        self.keys.max_hops.map_or(1, |hops| hops.get().into())
    }
}

/// For a parameter of the component [`UPSTREAM`] or [`UPSTREAM_SET`].
pub fn check(component: &str, value: &Value) -> Result<(), Invalid> {
    if component == UPSTREAM {
        return Upstream::parse(value, b"/").map(drop);
    }
    let stand_in = Map::from_iter([("uri".into(), "amqp://".into())]).into();
    for member in value.as_array().ok_or_else(|| Invalid("its value must be a list".into()))? {
        if !member["upstream"].is_string() {
            return Err(Invalid("each member must be an object with the name of an upstream".into()));
        }
        if member.get("uri").is_some() {
            return Err(Invalid("a member cannot have a uri of its own".into()));
        }
        Upstream::parse(&overridden(&stand_in, member), b"/")?;
    }
    Ok(())
}

fn overridden(upstream: &Value, member: &Value) -> Value {
    let entries = [upstream, member].into_iter().filter_map(Value::as_object).flatten();
    entries.filter(|(key, _)| *key != "upstream").map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The name and the value of each upstream that is chosen, among the parameters of one virtual host.
pub(super) fn chosen(choice: &UpstreamChoice, parameters: &[Parameter]) -> Vec<(String, Value)> {
    let of = |component| {
        let found = parameters.iter().filter(move |it| it.component == component);
        found.map(|it| (it.name.clone(), serde_json::from_str::<Value>(&it.value).unwrap_or_default()))
    };
    match choice {
        UpstreamChoice::Named(name) => of(UPSTREAM).filter(|it| it.0 == *name).collect(),
        UpstreamChoice::Matching(pattern) => {
            let Ok(pattern) = Pattern::new(pattern) else { return Vec::new() };
            of(UPSTREAM).filter(|it| pattern.matches(it.0.as_bytes())).collect()
        }
        UpstreamChoice::Set(name) if name == ALL => of(UPSTREAM).collect(),
        UpstreamChoice::Set(name) => {
            let (upstreams, set) =
                (BTreeMap::from_iter(of(UPSTREAM)), of(UPSTREAM_SET).find(|it| it.0 == *name));
            let resolve = |member: &Value| {
                let (name, upstream) = upstreams.get_key_value(member["upstream"].as_str()?)?;
                Some((name.clone(), overridden(upstream, member)))
            };
            set.iter().filter_map(|it| it.1.as_array()).flatten().filter_map(resolve).collect()
        }
    }
}
