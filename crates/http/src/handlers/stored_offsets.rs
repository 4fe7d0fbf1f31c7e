//! The offsets that a stream stores for its consumers, by name.

use std::collections::{BTreeMap, HashMap};

use leveret_model::{Command, Name, QueueId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::stream_messages::{existing_stream, parse_start, read};
use crate::Error;
use crate::reply::{Done, List, Whole};
use crate::request::Request;
use crate::views::streams::StoredOffset;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamTracking")]
pub(crate) struct Tracking {
    /// As clients store them: the last offset that is done.
    offsets: BTreeMap<String, u64>,
    /// The highest publishing id of each named publisher.
    writers: BTreeMap<String, u64>,
}

pub(crate) async fn tracking(request: Request) -> Result<Whole<Tracking>, Error> {
    let (id, _) = existing_stream(&request)?;
    let offsets: Vec<_> = request.read(|engine| engine.topology().stored_offsets(id).collect())?;
    let writers: Vec<_> = request.read(|engine| {
        engine.topology().stored_sequences(id).map(|(name, last)| (name.clone(), last)).collect()
    })?;
    let offsets =
        offsets.iter().filter_map(|it| Some((it.name.to_string(), it.lag.next_offset.checked_sub(1)?)));
    let writers = writers.iter().map(|(name, last)| (name.to_string(), *last));
    Ok(Whole(Tracking { offsets: offsets.collect(), writers: writers.collect() }))
}

fn consumers_by_name(request: &Request, id: QueueId) -> Result<HashMap<Name, usize>, Error> {
    let names: Vec<_> =
        request.read(|engine| engine.clients().cursors_of(id).filter_map(|(_, it)| it.name).collect())?;
    let mut counts = HashMap::new();
    names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    Ok(counts)
}

pub(crate) async fn list(request: Request) -> Result<List<StoredOffset>, Error> {
    let (id, _) = existing_stream(&request)?;
    let views: Vec<_> = request.read(|engine| engine.topology().stored_offsets(id).collect())?;
    let counts = consumers_by_name(&request, id)?;
    let offsets = views.into_iter().map(|view| StoredOffset {
        name: view.name.to_string(),
        consumers: counts.get(&view.name).copied().unwrap_or_default(),
        lag: view.lag.into(),
    });
    Ok(offsets.collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Requested {
    /// The first message that its consumers get: an offset, or any `from` of a read.
    next_offset: Place,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an offset, or a text such as first")]
enum Place {
    Offset(u64),
    Text(String),
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MovedOffset")]
pub(crate) struct Moved {
    next_offset: u64,
}

pub(crate) async fn set(request: Request, requested: Requested) -> Result<Whole<Moved>, Error> {
    let (id, _) = existing_stream(&request)?;
    let place = match requested.next_offset {
        Place::Offset(offset) => offset.to_string(),
        Place::Text(text) => text,
    };
    let page = read(&request, parse_start(&place)?, 1).await?;
    let next_offset = page.slices.first().map_or(page.next_offset, |slice| slice.first_offset);
    // A read takes the nearer end, but here a mistyped offset would skip or repeat the whole stream.
    if let Some(offset) = place.trim().parse::<u128>().ok().filter(|&offset| offset != next_offset.into()) {
        return Err(Error::bad_request(format_args!(
            "the stream has no offset {offset}; the nearest is {next_offset}"
        )));
    }
    store(&request, id, Some(next_offset)).await.map(|()| Whole(Moved { next_offset }))
}

pub(crate) async fn forget(request: Request) -> Result<Done, Error> {
    let (id, _) = existing_stream(&request)?;
    store(&request, id, None).await.map(|()| Done)
}

async fn store(request: &Request, id: QueueId, next_offset: Option<u64>) -> Result<(), Error> {
    let (vhost, stream) = (request.vhost().into(), request.segment("queue").into());
    let name = Name::from(request.segment("name"));
    // The engine refuses this for the consumers whose turns it manages. Any other would store its own offset again.
    if consumers_by_name(request, id)?.contains_key(&name) {
        return Err(Error::bad_request(format_args!(
            "a consumer with the name '{name}' is reading; stop it first"
        )));
    }
    request.act(Command::SetStreamOffset { vhost, stream, name, next_offset }).await
}
