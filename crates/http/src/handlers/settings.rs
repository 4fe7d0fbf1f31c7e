//! A queue's settings, and its overrides.

use leveret_engine::{QueueSettings, SettingSource};
use leveret_model::Command;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::Error;
use crate::reply::{Done, Whole};
use crate::request::Request;
use crate::table::{Fields, json_of};

/// One for each policy key on which any source has a word.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Setting {
    key: &'static str,
    /// Null if it is off.
    value: Value,
    /// `override`, `argument`, `operator_policy`, `policy` or `default`. Null if another key displaces it.
    source: Option<&'static str>,
    /// What each source asks for, whether or not that holds.
    asked: Vec<RequestedValue>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct RequestedValue {
    source: &'static str,
    value: Value,
}

impl Setting {
    fn new(settings: &QueueSettings, key: &'static str) -> Option<Self> {
        let requested = |source: SettingSource| {
            let value = json_of(settings.asked[source as usize].table().get(key)?);
            Some(RequestedValue { source: source.name(), value })
        };
        let asked: Vec<_> = SettingSource::ALL.into_iter().filter_map(requested).collect();
        (!asked.is_empty()).then(|| Self {
            key,
            value: settings.in_force.table().get(key).map(json_of).unwrap_or_default(),
            source: settings.source(key).map(SettingSource::name),
            asked,
        })
    }
}

pub(crate) async fn show(request: Request) -> Result<Whole<Vec<Setting>>, Error> {
    request.visible_vhost()?;
    let (vhost, queue) = (request.vhost(), request.segment("queue"));
    let settings =
        request.find(|engine| engine.topology().queue_settings(engine.topology().queue_id(vhost, queue)?))?;
    Ok(Whole(settings.keys().filter_map(|key| Setting::new(&settings, key)).collect()))
}

pub(crate) async fn set_overrides(request: Request, overrides: Fields) -> Result<Done, Error> {
    let (vhost, queue) = (request.vhost().into(), request.segment("queue").into());
    request.act(Command::SetOverrides { vhost, queue, overrides: overrides.0 }).await.map(|()| Done)
}
