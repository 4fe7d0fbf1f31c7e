//! The clients of the stream protocol, with the commands of `rabbitmq-streams`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::streams::{REFERENCE, STREAM, done, require_stream_and_reference, table};
use crate::call::Call;
use crate::cell::Shape::{Pid, Plain, Table};
use crate::command::Action::{List, Run};
use crate::command::Argument::Several;
use crate::command::Command;
use crate::failure::{Exit, Failure, Outcome};
use crate::listing::{Listing, items};
use crate::text::plain;

const CONSUMERS: &str = "stream/consumers/{vhost}";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "list_stream_connections",
        about: "List the connections of the stream protocol",
        takes: &[],
        banner: "Listing stream connections ...",
        action: List(Listing {
            route: "stream/connections",
            usual: "node conn_name",
            plain: "node user vhost host port peer_host peer_port auth_mechanism frame_max connected_at subscriptions \
                    ssl ssl_protocol ssl_cipher ssl_hash ssl_key_exchange peer_cert_subject peer_cert_issuer \
                    peer_cert_validity",
            shaped: &[
                ("conn_name", "/name", Plain),
                ("pid", "/name", Pid),
                ("connection_state", "/state", Plain),
                ("heartbeat", "/timeout", Plain),
                ("client_properties", "/client_properties", Table),
            ],
        }),
    },
    Command {
        name: "list_stream_consumers",
        about: "List the subscriptions of the stream protocol in a virtual host",
        takes: &[],
        banner: "Listing stream consumers ...",
        action: List(Listing {
            route: CONSUMERS,
            usual: "subscription_id stream messages_consumed offset offset_lag credits active activity_status properties",
            plain: "subscription_id offset offset_lag credits active activity_status properties",
            shaped: &[
                ("connection_pid", "/connection_details/name", Pid),
                ("node", "/connection_details/node", Plain),
                ("stream", "/queue/name", Plain),
                ("messages_consumed", "/consumed", Plain),
            ],
        }),
    },
    Command {
        name: "list_stream_publishers",
        about: "List the publishers of the stream protocol in a virtual host",
        takes: &[],
        banner: "Listing stream publishers ...",
        action: List(Listing {
            route: "stream/publishers/{vhost}",
            usual: "publisher_id stream reference messages_published messages_confirmed messages_errored",
            plain: "publisher_id reference",
            shaped: &[
                ("connection_pid", "/connection_details/name", Pid),
                ("node", "/connection_details/node", Plain),
                ("stream", "/queue/name", Plain),
                ("messages_published", "/published", Plain),
                ("messages_confirmed", "/confirmed", Plain),
                ("messages_errored", "/errored", Plain),
            ],
        }),
    },
    Command {
        name: "list_stream_consumer_groups",
        about: "List the groups of single active consumers in a virtual host",
        takes: &[Several("column")],
        banner: "Listing stream consumer groups ...",
        action: Run(list_groups),
    },
    Command {
        name: "list_stream_group_consumers",
        about: "List the members of a group of single active consumers",
        takes: &[STREAM, REFERENCE, Several("column")],
        banner: "Listing group consumers ...",
        action: Run(list_members),
    },
    Command {
        name: "activate_stream_consumer",
        about: "Check that a group has an active consumer, which the broker sees to by itself",
        takes: &[STREAM, REFERENCE],
        banner: "Activating a consumer in the group ...",
        action: Run(|call| {
            if members(call)?.iter().any(|member| member["active"] == true) {
                return done(call, "OK");
            }
            let reason = "a member has been asked to take over or to hand over, and has not answered yet. \
                          The broker waits a minute for that, and then goes on without it";
            Err(Failure::new(Exit::Timeout, reason))
        }),
    },
];

/// The members of each group, by its stream and its name.
fn groups(call: &Call) -> Result<BTreeMap<(String, String), Vec<Value>>, Failure> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for member in items(call, CONSUMERS)?.into_iter().filter(|it| it["activity_status"] != "up") {
        groups
            .entry((plain(&member["queue"]["name"]), plain(&member["stream"]["name"])))
            .or_default()
            .push(member);
    }
    Ok(groups)
}

fn members(call: &Call) -> Result<Vec<Value>, Failure> {
    require_stream_and_reference(call)?;
    let group = groups(call)?.remove(&(call.word("stream").into(), call.word("reference").into()));
    group.ok_or_else(|| Failure::new(Exit::Unavailable, "The group does not exist"))
}

/// As `table`, with only the columns that the user has named, if any.
fn chosen<const N: usize>(
    call: &Call,
    columns: [&str; N],
    rows: impl Iterator<Item = [Value; N]>,
) -> Outcome {
    let names: Vec<_> =
        call.words("column").flat_map(|word| word.split(',')).filter(|it| !it.is_empty()).collect();
    if names.is_empty() {
        return table(call, columns, rows);
    }
    let position = |name: &&str| {
        let unknown =
            || Failure::usage(format!("there is no column {name}; choose from {}", columns.join(", ")));
        columns.iter().position(|column| column == name).ok_or_else(unknown)
    };
    let positions = names.iter().map(position).collect::<Result<Vec<_>, _>>()?;
    let rows: Vec<_> = rows.map(|row| positions.iter().map(|&at| Plain.cell(&row[at])).collect()).collect();
    call.printer.table(&names, &rows)
}

fn list_groups(call: &Call) -> Outcome {
    let rows = groups(call)?.into_iter().map(|((stream, name), members)| {
        // RabbitMQ shows -1 for a stream that is no partition.
        let partition = members[0]["partition_index"].as_i64().unwrap_or(-1);
        [stream.into(), name.into(), partition.into(), members.len().into()]
    });
    chosen(call, ["stream", "reference", "partition_index", "consumers"], rows)
}

fn list_members(call: &Call) -> Outcome {
    let rows = members(call)?.into_iter().map(|member| {
        let state = if member["active"] == true { "active (connected)" } else { "waiting (connected)" };
        [member["subscription_id"].clone(), member["connection_details"]["name"].clone(), state.into()]
    });
    chosen(call, ["subscription_id", "connection_name", "state"], rows)
}
