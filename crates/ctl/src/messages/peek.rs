//! `leveret peek`: pages through the messages of a queue, a stream or a delayed exchange.

use serde::Deserialize;
use serde_json::Value;

use super::columns::table;
use super::wording::{counted, short_time, shortened, size};
use super::{Options, Verdict, note, print, print_json};
use crate::call::USUAL_TIMEOUT;
use crate::failure::{Exit, Failure, IfMissing};
use crate::text::plain;
use crate::{Error, Route};

/// The most that the API gives at once.
const MAX_PAGE: u64 = 1000;
const PAYLOAD_CHARACTERS: usize = 60;
const STREAM: &str = "stream";

#[derive(clap::Args)]
pub struct Arguments {
    /// The queue or the stream to look into. amq.leveret.undelivered has what the broker could not deliver
    #[arg(required_unless_present = "exchange")]
    queue: Option<String>,
    /// Which messages [default: ready]
    #[arg(long, value_parser = ["ready", "unacked", "waiting"], ignore_case = true)]
    state: Option<String>,
    /// List the waiting messages of a delayed exchange instead
    #[arg(long, value_name = "NAME")]
    exchange: Option<Option<String>>,
    /// How many at most
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// Go on where an earlier listing stopped
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    after: Option<String>,
    /// Where to start in a stream: first, next, an offset, -N for the last N, a time, or an age such as 1h
    #[arg(long, value_name = "PLACE", allow_negative_numbers = true, conflicts_with_all = ["state", "exchange", "after"])]
    from: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Deserialize)]
struct Page {
    messages: Vec<Value>,
    #[serde(default)]
    next: Value,
}

struct Source<'a> {
    kind: &'static str,
    name: &'a str,
    state: String,
    route: Route,
}

impl Source<'_> {
    fn cursor_name(&self) -> &'static str {
        if self.kind == STREAM { "from" } else { "after" }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Verdict, Failure> {
    let source = arguments.source()?;
    let Page { messages, next } = arguments.read(&source)?;
    let cursor = (!next.is_null()).then(|| plain(&next));
    if arguments.options.json {
        print_json(&Value::from_iter([("messages", messages.into()), ("next", next)]))?;
    } else {
        print(&lines(&source, &messages))?;
    }
    if let Some(cursor) = cursor {
        let flag = source.cursor_name();
        note(&format!("there may be more. Go on with --{flag} {}, or raise --limit", shell_word(&cursor)));
    }
    Ok(Verdict::Yes)
}

impl Arguments {
    fn source(&self) -> Result<Source<'_>, Failure> {
        let route = |kind: &str, name: &str| Route::new([kind, &self.options.vhost, name, "messages"]);
        let state = self.state.as_deref().map(str::to_lowercase);
        match (&self.queue, &self.exchange) {
            (Some(name), None) if state.is_none() && self.after.is_none() && self.is_stream(name)? => {
                let route = Route::new(["queues", &self.options.vhost, name, STREAM, "messages"]);
                Ok(Source { kind: STREAM, name, route, state: String::new() })
            }
            (Some(name), None) => {
                let state = state.unwrap_or("ready".into());
                Ok(Source { kind: "queue", name, route: route("queues", name).query("state", &state), state })
            }
            _ if state.is_some_and(|state| state != "waiting") => {
                Err(Failure::usage("an exchange has only waiting messages: leave out --state"))
            }
            (Some(name), Some(None)) | (None, Some(Some(name))) => Ok(Source {
                kind: "exchange",
                name,
                route: route("exchanges", name),
                state: "waiting".into(),
            }),
            _ => Err(Failure::usage("name one queue, or one exchange with --exchange")),
        }
    }

    /// With `--from` it must be one, and the broker says so if it is not.
    fn is_stream(&self, name: &str) -> Result<bool, Failure> {
        let route = Route::new(["queues", &self.options.vhost, name]).query("columns", "type");
        let client = self.options.client(Some(USUAL_TIMEOUT))?;
        Ok(self.from.is_some()
            || client.get(&route).allow_missing()?.is_some_and(|queue| queue["type"] == STREAM))
    }

    /// As many pages as the limit needs, joined into one.
    fn read(&self, source: &Source) -> Result<Page, Failure> {
        let client = self.options.client(Some(USUAL_TIMEOUT))?;
        let mut all = Page { messages: Vec::new(), next: self.after.clone().or(self.from.clone()).into() };
        loop {
            let wanted = (self.limit - all.messages.len() as u64).min(MAX_PAGE);
            let mut route = source.route.clone().query("limit", &wanted.to_string());
            if !all.next.is_null() {
                route = route.query(source.cursor_name(), &plain(&all.next));
            }
            let mut answer =
                client.get(&route).if_missing(Exit::Data, self.options.no_such(source.kind, source.name))?;
            if answer["has_more"] == true {
                answer["next"] = answer["next_offset"].take();
            }
            let page: Page =
                serde_json::from_value(answer).map_err(|cause| Error::Answer(cause.to_string()))?;
            if !page.next.is_null() && page.next == all.next {
                return Err(Error::Answer("a page names itself as the next".into()).into());
            }
            all.messages.extend(page.messages);
            all.next = page.next;
            if all.next.is_null() || all.messages.len() as u64 >= self.limit {
                return Ok(all);
            }
        }
    }
}

fn lines(Source { kind, name, state, .. }: &Source, messages: &[Value]) -> Vec<String> {
    let count = counted(messages.len() as u64, format!("{state} message").trim_start());
    let mut lines = vec![format!("{count} in the {kind} \"{name}\"")];
    if !messages.is_empty() {
        let headings = [
            "OFFSET",
            "ID",
            "PUBLISHED (UTC)",
            "DUE (UTC)",
            "ROUTING KEY",
            "PRIORITY",
            "STATUS",
            "SIZE",
            "PAYLOAD",
        ];
        lines.push(String::new());
        lines.extend(table(headings, messages.iter().map(row).collect()));
    }
    lines
}

fn row(message: &Value) -> [String; 9] {
    let field = |name: &str| plain(&message[name]);
    let is_binary = message["payload_encoding"] == "base64";
    [
        field("offset"),
        message["message_id"].as_str().unwrap_or("-").to_owned(),
        short_time(&field("published_at")),
        short_time(&field("due_at")),
        field("routing_key"),
        if message["priority"] == 0 { String::new() } else { field("priority") },
        status(message),
        message["payload_bytes"].as_u64().map(size).unwrap_or_default(),
        if is_binary { "(binary)".into() } else { shortened(&field("payload"), PAYLOAD_CHARACTERS) },
    ]
}

fn status(message: &Value) -> String {
    let holder = &message["holder"];
    let held = holder.is_object().then(|| {
        let [consumer, connection, since] =
            ["consumer_tag", "connection", "since"].map(|name| plain(&holder[name]));
        let consumer = if consumer.is_empty() { "basic.get" } else { &consumer };
        format!("held by {consumer} on {connection} since {}", short_time(&since))
    });
    let count = message["delivery_count"].as_u64().filter(|&count| count > 0);
    let history = count.map(|count| format!("delivery count {count}"));
    let history = history.or_else(|| (message["redelivered"] == true).then(|| "redelivered".into()));
    let blocked = (message["blocked"] == true).then(|| "blocked by its group".into());
    let late = (message["finished_late"] == true).then(|| "finished late".into());
    [
        undelivered(&message["undelivered"]),
        message["conversion_error"].as_str().map(String::from),
        history,
        late,
        blocked,
        held,
    ]
    .into_iter()
    .flatten()
    .collect::<Vec<_>>()
    .join(", ")
}

fn undelivered(why: &Value) -> Option<String> {
    let reason = why["reason"].as_str()?.replace('_', " ");
    Some(match (why["exchange"].as_str(), why["queues"].as_array()) {
        (Some(""), _) => format!("{reason} at the default exchange"),
        (Some(exchange), _) => format!("{reason} at exchange {exchange}"),
        (None, queues) => {
            format!("{reason} in queue {}", queues?.iter().map(plain).collect::<Vec<_>>().join(" and "))
        }
    })
}

fn shell_word(text: &str) -> String {
    let is_plain =
        text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.:".contains(character));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
