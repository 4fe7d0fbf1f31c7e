//! `leveret edit`: changes one message, and sends it again.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::files;
use super::selection::{Destination, given, name_and_value};
use super::tally::{Action, Tally};
use super::{Options, Verdict};
use crate::failure::Failure;
use crate::{Method, Route};

#[derive(clap::Args)]
#[command(
    after_help = "Without --to, the message goes where a replay would send it, or else to the back of its queue."
)]
pub struct Arguments {
    /// The queue that has the message
    queue: String,
    /// Its message_id, if no other message there has that
    #[arg(
        long,
        allow_negative_numbers = true,
        required_unless_present = "cursor",
        conflicts_with = "cursor"
    )]
    id: Option<String>,
    /// The cursor that `peek --json` gave it
    #[arg(long)]
    cursor: Option<String>,
    /// The new body
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "body_file")]
    body: Option<String>,
    /// A file with the new body, byte for byte. `-` is standard input
    #[arg(long, value_name = "FILE")]
    body_file: Option<String>,
    /// Set a header to a text. NAME:=JSON sets it to a number, a flag or a list
    #[arg(long, value_name = "NAME=VALUE", value_parser = header)]
    set_header: Vec<(String, Value)>,
    /// Remove a header
    #[arg(long, value_name = "NAME")]
    remove_header: Vec<String>,
    /// Set a property, such as content_type, priority or message_id
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    set: Vec<(String, String)>,
    /// Remove a property
    #[arg(long, value_name = "NAME")]
    remove: Vec<String>,
    #[command(flatten)]
    destination: Destination,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

fn header(text: &str) -> Result<(String, Value), String> {
    let (name, value) = name_and_value(text)?;
    match name.strip_suffix(':') {
        Some(name) => Ok((
            name.into(),
            serde_json::from_str(&value).map_err(|cause| format!("not valid JSON: {cause}"))?,
        )),
        None => Ok((name, value.into())),
    }
}

impl Arguments {
    fn body(&self) -> Result<Option<Vec<u8>>, Failure> {
        let Some(path) = &self.body_file else { return Ok(self.body.clone().map(String::into_bytes)) };
        let mut body = Vec::new();
        files::open(path)?.read_to_end(&mut body).map_err(|cause| files::unreadable(path, &cause))?;
        Ok(Some(body))
    }

    fn properties(&self) -> Map<String, Value> {
        let removed =
            |names: &[String]| names.iter().map(|name| (name.clone(), Value::Null)).collect::<Map<_, _>>();
        let (mut properties, mut headers) = (removed(&self.remove), removed(&self.remove_header));
        headers.extend(self.set_header.iter().cloned());
        properties.extend(self.set.iter().map(|(name, value)| (name.clone(), json!(value))));
        properties.extend(given(json!({"headers": headers})));
        properties
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Verdict, Failure> {
    let Arguments { queue, id, cursor, destination, dry_run, options, .. } = arguments;
    let (body, properties) = (arguments.body()?, arguments.properties());
    if body.is_none() && properties.is_empty() {
        return Err(Failure::usage("say what to change, as with --body or --set-header"));
    }
    let request = given(json!({
        "id": id,
        "cursor": cursor,
        "payload": body.map(|body| BASE64_STANDARD.encode(body)),
        "payload_encoding": "base64",
        "properties": properties,
        "to": destination.field(),
        "dry_run": dry_run,
    }));
    let route = Route::new(["queues", &options.vhost, queue, "messages", "edit"]);
    let answer = options.client(None)?.send(Method::POST, &route, &request.into())?;
    Ok(Tally::report(&answer, Action::Edit, queue, options)?.verdict())
}
