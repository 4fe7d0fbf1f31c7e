//! Queues, exchanges and bindings.

use serde_json::Value;

use crate::Method;
use crate::call::Call;
use crate::cell::Shape::{Always, Document, Pid, Plain, Table, Words};
use crate::command::Action::{List, Run};
use crate::command::Argument::{Required, Switch};
use crate::command::Command;
use crate::failure::{Exit, IfMissing, Outcome};
use crate::listing::Listing;

const MISSING: &str = "Queue '{queue}' was not found in vhost '{vhost}'";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "list_queues",
        about: "List the queues of a virtual host",
        takes: &[
            Switch("online", "Ignored: every queue is online"),
            Switch("local", "Ignored: every queue is local"),
        ],
        banner: "Listing queues for vhost {vhost} ...",
        action: List(Listing {
            route: "queues/{vhost}",
            usual: "name messages",
            plain: "name type state durable auto_delete exclusive exclusive_consumer_tag \
                    policy operator_policy leader \
                    consumers consumer_capacity consumer_utilisation head_message_timestamp memory \
                    messages messages_ready messages_unacknowledged messages_persistent messages_ram \
                    messages_ready_ram messages_unacknowledged_ram message_bytes message_bytes_ready \
                    message_bytes_unacknowledged message_bytes_persistent message_bytes_ram \
                    messages_waiting",
            shaped: &[
                ("arguments", "/arguments", Table),
                ("effective_policy_definition", "/effective_policy_definition", Document),
                ("owner_pid", "/owner_pid_details/name", Pid),
                ("pid", "/name", Pid),
                ("members", "/members", Words),
                ("online", "/online", Words),
            ],
        }),
    },
    Command {
        name: "list_exchanges",
        about: "List the exchanges of a virtual host",
        takes: &[],
        banner: "Listing exchanges for vhost {vhost} ...",
        action: List(Listing {
            route: "exchanges/{vhost}",
            usual: "name type",
            plain: "name type durable auto_delete internal policy",
            shaped: &[("arguments", "/arguments", Table)],
        }),
    },
    Command {
        name: "list_bindings",
        about: "List the bindings of a virtual host",
        takes: &[],
        banner: "Listing bindings for vhost {vhost}...",
        action: List(Listing {
            route: "bindings/{vhost}",
            usual: "source_name source_kind destination_name destination_kind routing_key arguments",
            plain: "routing_key",
            shaped: &[
                ("source_name", "/source", Plain),
                ("source_kind", "", Always("exchange")),
                ("destination_name", "/destination", Plain),
                ("destination_kind", "/destination_type", Plain),
                ("arguments", "/arguments", Table),
            ],
        }),
    },
    Command {
        name: "purge_queue",
        about: "Delete the ready messages of a queue",
        takes: &[Required("queue")],
        banner: "Purging queue '{queue}' in vhost '{vhost}' ...",
        action: Run(|call| {
            call.delete("control/queues/{vhost}/{queue}/contents")
                .if_missing(Exit::Data, call.fill(MISSING))
                .map(drop)
        }),
    },
    Command {
        name: "delete_queue",
        about: "Delete a queue and its messages",
        takes: &[
            Required("queue"),
            Switch("if-empty", "Only if it has no messages"),
            Switch("if-unused", "Only if it has no consumers"),
        ],
        banner: "Deleting queue '{queue}' on vhost '{vhost}' ...",
        action: Run(delete),
    },
];

fn delete(call: &Call) -> Outcome {
    let conditions = ["if-empty", "if-unused"].into_iter().filter(|name| call.switch(name));
    let route = conditions
        .fold(call.route("control/queues/{vhost}/{queue}"), |route, name| route.query(name, "true"));
    let answer =
        call.client.send(Method::DELETE, &route, &Value::Null).if_missing(Exit::Usage, call.fill(MISSING))?;
    call.printer.result(
        &[format!("Queue was successfully deleted with {} ready messages", answer["messages"])],
        &answer,
    )
}
