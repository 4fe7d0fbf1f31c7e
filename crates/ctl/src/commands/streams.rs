//! Streams, super streams and stored offsets, with the commands of `rabbitmq-streams`.

use leveret_config::parse_size;
use serde_json::{Map, Value, json};

use crate::call::Call;
use crate::cell::Shape::Plain;
use crate::command::Action::{List, Run};
use crate::command::Argument::{Required, Setting, Switch};
use crate::command::{Argument, Command};
use crate::failure::{Exit, Failure, IfMissing, Outcome};
use crate::listing::{Listing, items};
use crate::text::plain;
use crate::{Method, iso_duration};

pub(super) const STREAM: Argument = Setting("stream", "", "The stream");
pub(super) const REFERENCE: Argument = Setting("reference", "", "The consumers' name");
const OFFSET_ROUTE: &str = "queues/{vhost}/{stream}/stream/offsets/{reference}";
const SUPER_STREAM_ROUTE: &str = "stream/super-streams/{vhost}/{name}";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "list_streams",
        about: "List the streams of a virtual host, with their ranges, sizes and retention",
        takes: &[],
        banner: "Listing streams for vhost {vhost} ...",
        action: Run(list),
    },
    Command {
        name: "stream_status",
        about: "Show a stream's offsets and the nodes that hold it",
        takes: &[Required("stream"), Switch("tracking", "Show its stored offsets and sequences instead")],
        banner: "Status of stream {stream} ...",
        action: Run(status),
    },
    Command {
        name: "list_stream_tracking",
        about: "List a stream's stored offsets and its publishers' sequences",
        takes: &[
            Required("stream"),
            Switch("all", "Both, which is the default"),
            Switch("offset", "Only the offsets"),
            Switch("writer", "Only the sequences"),
        ],
        banner: "Listing tracking information for stream {stream} ...",
        action: Run(list_tracking),
    },
    Command {
        name: "list_stream_offsets",
        about: "List where each name goes on in a stream, and how far behind it is",
        takes: &[Required("stream")],
        banner: "Listing stored offsets of stream {stream} ...",
        action: List(Listing {
            route: "queues/{vhost}/{stream}/stream/offsets",
            usual: "name next_offset lag missed consumers",
            plain: "name next_offset lag lag_bytes behind_since missed consumers",
            shaped: &[],
        }),
    },
    Command {
        name: "set_stream_offset",
        about: "Set the next message for a consumers' name: first, next, an offset, -N, a time or an age",
        takes: &[Required("stream"), Required("reference"), Required("place")],
        banner: "Setting the offset of {reference} in stream {stream} ...",
        action: Run(|call| {
            let answer = set_offset(call, call.word("place").into())?;
            call.printer.result(&[format!("It goes on at offset {}", answer["next_offset"])], &answer)
        }),
    },
    Command {
        name: "forget_stream_offset",
        about: "Forget the offset that a stream stores for a name",
        takes: &[Required("stream"), Required("reference")],
        banner: "Forgetting the offset of {reference} in stream {stream} ...",
        action: Run(|call| {
            find(call, Exit::Data)?;
            call.delete(OFFSET_ROUTE)
                .if_missing(Exit::Data, call.fill("There is no stored offset for {reference}"))
                .map(drop)
        }),
    },
    Command {
        name: "reset_offset",
        about: "Store the offset 0 for a name, or go back to the first message that retention has left",
        takes: &[STREAM, REFERENCE],
        banner: "Resetting stored offset ...",
        action: Run(reset_offset),
    },
    Command {
        name: "set_stream_retention_policy",
        about: "Set a stream's greatest age, such as 7D. Older messages are dropped",
        takes: &[Required("stream"), Required("max-age")],
        banner: "Setting retention policy of stream {stream} to {max-age} ...",
        action: Run(set_retention),
    },
    Command {
        name: "add_super_stream",
        about: "Create a super stream and its partitions",
        takes: &[
            Required("name"),
            Setting("partitions", "", "How many [default: 3]"),
            Setting(
                "binding-keys",
                "",
                "In place of a number: a key for each partition, with commas between",
            ),
            Setting("routing-keys", "", "The older name of --binding-keys"),
            Setting("max-length-bytes", "", "Of each partition, such as 20gb"),
            Setting("max-age", "", "In ISO 8601, such as P7D or PT10M"),
            Setting("stream-max-segment-size-bytes", "", "The most that retention drops at once"),
            Setting("leader-locator", "", "Kept as an argument, which has no effect"),
            Setting("initial-cluster-size", "", "Kept as an argument, which has no effect"),
        ],
        banner: "Adding a super stream...",
        action: Run(add_super_stream),
    },
    Command {
        name: "delete_super_stream",
        about: "Delete a super stream, with its partitions and their messages",
        takes: &[Required("name")],
        banner: "Deleting a super stream...",
        action: Run(|call| {
            let missing = call.fill("There is no super stream '{name}' in vhost '{vhost}'");
            call.delete(SUPER_STREAM_ROUTE).if_missing(Exit::Software, missing)?;
            done(call, "Super stream {name} has been deleted")
        }),
    },
    Command {
        name: "restart_stream",
        about: "Fails: a stream has no process of its own",
        takes: &[Required("stream"), Setting("preferred-leader-node", "", "Ignored")],
        banner: "",
        action: Run(|_| {
            let reason = "a stream has no process of its own to restart, and its leader is the cluster's. \
                          transfer_leadership makes another node lead";
            Err(Failure::new(Exit::Unavailable, reason))
        }),
    },
    Command {
        name: "coordinator_status",
        about: "As cluster_status, since the cluster's leader coordinates the streams",
        takes: &[],
        banner: "",
        action: Run(super::cluster::show),
    },
];

pub(super) fn table<const N: usize>(
    call: &Call,
    columns: [&str; N],
    rows: impl IntoIterator<Item = [Value; N]>,
) -> Outcome {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.iter().map(|value| Plain.cell(value)).collect()).collect();
    call.printer.table(&columns, &rows)
}

pub(super) fn done(call: &Call, template: &str) -> Outcome {
    call.printer.result(&[call.fill(template)], &json!({"result": "ok"}))
}

pub(super) fn require_stream_and_reference(call: &Call) -> Outcome {
    match call.optional("stream").zip(call.optional("reference")) {
        Some(_) => Ok(()),
        None => Err(Failure::usage("give both --stream and --reference")),
    }
}

fn find(call: &Call, exit: Exit) -> Result<Value, Failure> {
    let queue =
        call.get("queues/{vhost}/{stream}").allow_missing()?.filter(|queue| queue["type"] == "stream");
    queue.ok_or_else(|| {
        Failure::new(exit, call.fill("The stream '{stream}' does not exist in vhost '{vhost}'"))
    })
}

fn list(call: &Call) -> Outcome {
    let columns =
        ["name", "messages", "bytes", "first_offset", "last_offset", "max_bytes", "max_age_ms", "consumers"];
    let streams = items(call, "queues/{vhost}")?.into_iter().filter(|queue| queue["type"] == "stream");
    table(
        call,
        columns,
        streams.map(|it| columns.map(|name| it["stream"].get(name).unwrap_or(&it[name]).clone())),
    )
}

/// Only the leader knows a stream's offsets. `cluster_status` says how far each other node is behind.
fn status(call: &Call) -> Outcome {
    let queue = find(call, Exit::Data)?;
    if call.switch("tracking") {
        return table(
            call,
            ["type", "reference", "value"],
            tracking(call, &[("offsets", "offset"), ("writers", "sequence")])?,
        );
    }
    let (term, stream) = (call.get("cluster")?["term"].take(), &queue["stream"]);
    let row = |node: &Value| {
        let is_leader = *node == queue["leader"];
        let own = |value: &Value| if is_leader { value.clone() } else { Value::Null };
        let is_online = queue["online"].as_array().is_some_and(|online| online.contains(node));
        let role = if is_leader {
            "writer"
        } else if is_online {
            "replica"
        } else {
            "offline"
        };
        // RabbitMQ shows -1 for an empty stream.
        let last = own(&stream["next_offset"].as_i64().map(|next| next - 1).into());
        let first = own(if stream["first_offset"].is_null() {
            &stream["next_offset"]
        } else {
            &stream["first_offset"]
        });
        let readers = queue["readers"][plain(node)].clone();
        [role.into(), node.clone(), term.clone(), last.clone(), last, first, readers, own(&queue["segments"])]
    };
    let columns =
        ["role", "node", "epoch", "offset", "committed_offset", "first_offset", "readers", "segments"];
    table(call, columns, queue["members"].as_array().into_iter().flatten().map(row))
}

/// Each kind is a field of the API's answer, and the word for it.
fn tracking(call: &Call, kinds: &[(&str, &str)]) -> Result<Vec<[Value; 3]>, Failure> {
    let answer = call.get("stream/{vhost}/{stream}/tracking")?;
    let rows = kinds.iter().flat_map(|&(field, kind)| {
        let values = answer[field].as_object().into_iter().flatten();
        values.map(move |(name, value)| [kind.into(), name.as_str().into(), value.clone()])
    });
    Ok(rows.collect())
}

fn list_tracking(call: &Call) -> Outcome {
    let kinds = [("writers", "writer"), ("offsets", "offset")];
    let kinds = match ["all", "writer", "offset"].map(|name| call.switch(name)) {
        [_, false, false] => &kinds[..],
        [false, true, false] => &kinds[..1],
        [false, false, true] => &kinds[1..],
        _ => return Err(Failure::usage("give only one of --all, --offset and --writer")),
    };
    find(call, Exit::Unavailable)?;
    table(call, ["type", "name", "tracking_value"], tracking(call, kinds)?)
}

fn set_offset(call: &Call, next_offset: Value) -> Result<Value, Failure> {
    find(call, Exit::Data)?;
    Ok(call.client.send(Method::PUT, &call.route(OFFSET_ROUTE), &json!({"next_offset": next_offset}))?)
}

/// A stored 0 means that the consumer goes on at 1, as in RabbitMQ.
fn reset_offset(call: &Call) -> Outcome {
    require_stream_and_reference(call)?;
    let first = find(call, Exit::Unavailable)?["stream"]["first_offset"].as_u64();
    if items(call, "queues/{vhost}/{stream}/stream/offsets")?
        .iter()
        .all(|it| it["name"] != call.word("reference"))
    {
        return Err(Failure::new(
            Exit::Unavailable,
            "There is no stored offset for this reference, no need to reset",
        ));
    }
    set_offset(call, if first == Some(0) { 1.into() } else { "first".into() })?;
    done(call, "Done")
}

/// An override takes the place of the stream's argument and of its policy, but an operator policy still holds.
fn set_retention(call: &Call) -> Outcome {
    let mut overrides = find(call, Exit::Data)?["overrides"].take();
    overrides["max-age"] = call.word("max-age").into();
    call.put("queues/{vhost}/{stream}/overrides", overrides)?;
    let settings = items(call, "queues/{vhost}/{stream}/settings")?;
    match settings.iter().find(|it| it["key"] == "max-age" && it["source"] == "operator_policy") {
        Some(held) => {
            let reason = format!(
                "the value is saved, but an operator policy keeps the age at {}",
                plain(&held["value"])
            );
            Err(Failure::new(Exit::Unavailable, reason))
        }
        None => Ok(()),
    }
}

fn add_super_stream(call: &Call) -> Outcome {
    let keys = call.optional("binding-keys").or(call.optional("routing-keys"));
    let mut body = match (call.number::<u32>("partitions")?, keys) {
        (Some(0), _) => return Err(Failure::usage("--partitions must be above 0")),
        (Some(_), Some(_)) => return Err(Failure::usage("give --partitions or --binding-keys, not both")),
        (_, Some(keys)) => json!({"binding-keys": keys}),
        (count, None) => json!({"partitions": count.unwrap_or(3)}),
    };
    let mut arguments = Map::new();
    for name in ["max-length-bytes", "stream-max-segment-size-bytes"] {
        let bytes = call.optional(name).map(parse_size).transpose();
        let bytes = bytes.map_err(|cause| Failure::usage(format!("--{name}: {cause}")))?;
        arguments.extend(bytes.map(|bytes| (name.into(), bytes.into())));
    }
    if let Some(age) = call.optional("max-age") {
        let complaint =
            || Failure::usage(format!("--max-age must be a duration such as P7D or PT10M, not \"{age}\""));
        arguments.insert(
            "max-age".into(),
            format!("{}s", iso_duration::seconds(age).ok_or_else(complaint)?).into(),
        );
    }
    arguments.extend(call.optional("leader-locator").map(|it| ("queue-leader-locator".into(), it.into())));
    arguments.extend(
        call.number::<u32>("initial-cluster-size")?.map(|it| ("initial-cluster-size".into(), it.into())),
    );
    body["arguments"] = arguments.into();
    call.put(SUPER_STREAM_ROUTE, body)?;
    done(call, "Super stream {name} has been created")
}
