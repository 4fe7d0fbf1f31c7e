//! `leveret trace`: the history of one message, as a timeline.

use serde::Deserialize;
use serde_json::Value;

use super::columns::table;
use super::wording::{between, counted, precise_time};
use super::{Options, Verdict, print, print_json, shaped, tell};
use crate::Route;
use crate::call::USUAL_TIMEOUT;
use crate::failure::{Failure, IfMissing};
use crate::text::plain;

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if the message is known, 1 if not, and 2 on an error.")]
pub struct Arguments {
    /// The message's message_id property, or the header that its queue names in x-ledger-header. A
    /// correlation_id gives the ids of the messages that had it, once they have left their queue
    #[arg(allow_negative_numbers = true)]
    id: String,
    #[command(flatten)]
    options: Options,
}

#[derive(Deserialize)]
struct History {
    events: Vec<Value>,
    #[serde(default)]
    correlated_ids: Vec<Value>,
}

pub(super) fn run(Arguments { id, options }: &Arguments) -> Result<Verdict, Failure> {
    let route = Route::new(["trace", &options.vhost, id]);
    let Some(answer) = options.client(Some(USUAL_TIMEOUT))?.get(&route).allow_missing()? else {
        let why = "It never arrived, its queue has no x-ledger-ttl, its history has expired, or the id is not in its \
                   message_id. If it is in a header, as Celery's is, name that in x-ledger-header";
        tell("leveret", &format!("{}. {why}", options.no_such("trace of the message", id)));
        return Ok(Verdict::No);
    };
    let History { events, correlated_ids } = shaped(&answer)?;
    let parts = [
        (!events.is_empty()).then(|| timeline(id, &events)),
        (!correlated_ids.is_empty()).then(|| correlated(id, &correlated_ids)),
    ];
    let lines = parts.into_iter().flatten().collect::<Vec<_>>().join(&String::new());
    if options.json { print_json(&answer) } else { print(&lines) }?;
    Ok(Verdict::Yes)
}

fn correlated(id: &str, ids: &[Value]) -> Vec<String> {
    let heading = format!("Messages with the correlation id \"{id}\", latest first:");
    std::iter::once(heading).chain(ids.iter().map(|id| format!("  {}", plain(id)))).collect()
}

fn timeline(id: &str, events: &[Value]) -> Vec<String> {
    let mut previous = String::new();
    let rows = events.iter().map(|event| {
        let at = plain(&event["at"]);
        let gap = between(&previous, &at).map(|gap| format!("+{gap}")).unwrap_or_default();
        let row = [precise_time(&at), gap, plain(&event["queue"]), name(event), details(event)];
        previous = at;
        row
    });
    let mut lines =
        vec![format!("Message \"{id}\": {}", counted(events.len() as u64, "event")), String::new()];
    lines.extend(table(["TIME (UTC)", "AFTER", "QUEUE", "EVENT", "DETAILS"], rows.collect()));
    lines
}

fn name(event: &Value) -> String {
    match event {
        _ if event["arrived_by"].is_string() => "arrived".into(),
        _ if event["replayed"] == true => "replayed".into(),
        _ => plain(&event["event"]),
    }
}

fn details(event: &Value) -> String {
    let field = |name: &str| Some(&event[name]).filter(|value| !value.is_null()).map(plain);
    let labelled = |label: &str, name| {
        field(name).filter(|value| !value.is_empty()).map(|value| format!("{label} {value}"))
    };
    let retry = |at: String| match between(&plain(&event["at"]), &at) {
        Some(pause) => format!("retry in {pause}"),
        None => format!("retry at {at}"),
    };
    let parts = [
        field("arrived_by").map(|action| match &*action {
            "dead_letter" => format!("as a dead letter from {}", plain(&event["from"])),
            _ => format!("by an operator's {action} from {}", plain(&event["from"])),
        }),
        (event["copy"] == true).then(|| "a consumer's copy".into()),
        event["dead_letter_queues"]
            .as_array()
            .map(|queues| format!("went to {}", queues.iter().map(plain).collect::<Vec<_>>().join(" and "))),
        (event["late"] == true).then(|| "learnt late".into()),
        labelled("in", "set_aside_in"),
        labelled("attempt", "attempt"),
        field("cause"),
        field("retry_at").map(retry),
        labelled("the first copy was", "first"),
        (event["body_differs"] == true).then(|| "with another body".into()),
        labelled("exchange", "exchange").or_else(|| field("exchange").map(|_| "default exchange".into())),
        labelled("routing key", "routing_key"),
        labelled("consumer", "consumer"),
        labelled("user", "user"),
        labelled("connection", "connection"),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
