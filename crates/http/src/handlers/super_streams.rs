//! Super streams: a direct exchange, and a stream for each of its partitions.

use leveret_model::{Command, Name, TableBuf, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::reply::Done;
use crate::request::Request;
use crate::table::{Fields, SHORT_STRING_BYTES};
use crate::{Error, lenient};

/// The engine's limit is lower. This one keeps a large number from being counted out first.
const MOST_KEYS: usize = 1 << 12;
const NUMBERS: [&[u8]; 4] = [
    b"max-length-bytes",
    b"stream-max-segment-size-bytes",
    b"stream-filter-size-bytes",
    b"initial-cluster-size",
];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SuperStream {
    /// Their binding keys count up from 0.
    #[serde(deserialize_with = "lenient::optional")]
    partitions: Option<usize>,
    /// In place of `partitions`: a list, or one text with commas.
    #[serde(rename = "binding-keys", deserialize_with = "lenient::tags")]
    binding_keys: Option<Vec<String>>,
    /// For each stream, such as `max-age`. The `x-` may be left out.
    arguments: Fields,
}

pub(crate) async fn create(request: Request, wanted: SuperStream) -> Result<Done, Error> {
    let keys = match (wanted.partitions, wanted.binding_keys) {
        (Some(count), None) => (0..count.min(MOST_KEYS)).map(|number| number.to_string()).collect(),
        (None, Some(keys)) => keys,
        _ => return Err(Error::bad_request("give either partitions or binding-keys")),
    };
    let name = request.segment("name");
    let partition = |key: &String| (Name::from(format!("{name}-{key}").as_str()), Name::from(key.as_str()));
    let command = Command::CreateSuperStream {
        vhost: request.vhost().into(),
        name: name.into(),
        partitions: keys.iter().take(MOST_KEYS).map(partition).collect(),
        arguments: queue_arguments(&wanted.arguments)?.as_table().into(),
    };
    request.act(command).await.map(|()| Done)
}

/// RabbitMQ takes them as the stream protocol has them: without `x-`, and with numbers as text.
fn queue_arguments(given: &Fields) -> Result<TableBuf, Error> {
    let mut arguments = TableBuf::default();
    for entry in given.table().entries() {
        let bare = entry.name.strip_prefix(b"x-").unwrap_or(entry.name);
        let name = [b"x-", bare].concat();
        if name.len() > SHORT_STRING_BYTES {
            return Err(Error::bad_request("the name of an argument is too long"));
        }
        let text = entry.value.as_text().filter(|_| NUMBERS.contains(&bare));
        let number = text.and_then(|text| str::from_utf8(text).ok()?.parse().ok());
        arguments.push(name, number.map_or(entry.value, Value::Integer));
    }
    Ok(arguments)
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    let (vhost, name) = (request.vhost().into(), request.segment("name").into());
    request.act(Command::DeleteSuperStream { vhost, name }).await.map(|()| Done)
}
