//! `leveret pause`, `resume` and `forget`.

use serde_json::{Value, json};

use super::{Options, Verdict, note, print, print_json, tell};
use crate::call::USUAL_TIMEOUT;
use crate::failure::{Exit, Failure, IfMissing};
use crate::text::plain;
use crate::{Error, Method, Route};

/// The settings by which a paused queue still loses messages.
const LOSING_SETTINGS: [&str; 4] = ["message-ttl", "max-length", "max-length-bytes", "max-age"];

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Queue {
    /// The queue
    queue: String,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if the queue does not hold the key, and 2 on an error.")]
pub struct Key {
    #[command(flatten)]
    queue: Queue,
    /// The message_id, or the value of the queue's deduplication header
    #[arg(allow_negative_numbers = true)]
    key: String,
}

impl Queue {
    fn send(&self, method: Method, below: &str, body: &Value) -> Result<Value, Error> {
        let route = Route::new(["queues", &self.options.vhost, &self.queue, below]);
        self.options.client(Some(USUAL_TIMEOUT))?.send(method, &route, body)
    }

    fn existing(&self, answer: Result<Value, Error>) -> Result<Value, Failure> {
        answer.if_missing(Exit::Data, self.options.no_such("queue", &self.queue))
    }

    fn confirm(&self, sentence: String, as_json: &Value) -> Result<Verdict, Failure> {
        if self.options.json { print_json(as_json) } else { print(&[sentence]) }.map(|()| Verdict::Yes)
    }
}

pub(super) fn pause(queue: &Queue) -> Result<Verdict, Failure> {
    let settings = queue.existing(queue.send(Method::GET, "settings", &Value::Null))?;
    queue.existing(queue.send(Method::POST, "pause", &Value::Null))?;
    let in_force = settings.as_array().into_iter().flatten().filter(|setting| !setting["value"].is_null());
    for setting in in_force.filter(|setting| LOSING_SETTINGS.iter().any(|key| setting["key"] == *key)) {
        note(&format!(
            "{} = {} still applies, so a long pause can cost messages",
            plain(&setting["key"]),
            setting["value"]
        ));
    }
    queue.confirm(
        format!("Paused \"{}\": it takes messages, and delivers none", queue.queue),
        &json!({"paused": true}),
    )
}

pub(super) fn resume(queue: &Queue) -> Result<Verdict, Failure> {
    queue.existing(queue.send(Method::POST, "resume", &Value::Null))?;
    queue.confirm(format!("Resumed \"{}\"", queue.queue), &json!({"paused": false}))
}

pub(super) fn forget(Key { queue, key }: &Key) -> Result<Verdict, Failure> {
    queue.existing(queue.send(Method::GET, "settings", &Value::Null))?;
    match queue.send(Method::POST, "forget", &json!({"key": key})) {
        Err(Error::Refused { status: 404, reason }) => {
            tell("leveret", &reason);
            Ok(Verdict::No)
        }
        answer => {
            answer?;
            queue.confirm(
                format!("\"{}\" has forgotten the key \"{key}\"", queue.queue),
                &json!({"forgotten": key}),
            )
        }
    }
}
