//! Connections, channels and consumers.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::call::Call;
use crate::cell::Shape::{Pid, Plain, Table};
use crate::cell::pid;
use crate::command::Action::{List, Run};
use crate::command::Argument::{Required, Setting, Switch};
use crate::command::Command;
use crate::failure::{Exit, Failure, IfMissing, Outcome};
use crate::listing::{Listing, items};
use crate::text::plain;
use crate::{Method, Route, printable};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "list_connections",
        about: "List the connections of all protocols",
        takes: &[],
        banner: "Listing connections ...",
        action: List(Listing {
            route: "connections",
            usual: "user peer_host peer_port state",
            plain: "name user vhost state host port peer_host peer_port protocol auth_mechanism channels \
                    channel_max frame_max timeout connected_at recv_oct recv_cnt send_oct send_cnt send_pend \
                    ssl ssl_protocol ssl_cipher ssl_hash ssl_key_exchange peer_cert_subject \
                    peer_cert_issuer peer_cert_validity",
            shaped: &[("pid", "/name", Pid), ("client_properties", "/client_properties", Table)],
        }),
    },
    Command {
        name: "list_channels",
        about: "List channels",
        takes: &[],
        banner: "Listing channels ...",
        action: List(Listing {
            route: "channels",
            usual: "pid user consumer_count messages_unacknowledged",
            plain: "name number user vhost state confirm transactional consumer_count prefetch_count \
                    messages_unacknowledged messages_unconfirmed messages_uncommitted acks_uncommitted",
            shaped: &[("pid", "/name", Pid), ("connection", "/connection_details/name", Pid)],
        }),
    },
    Command {
        name: "list_consumers",
        about: "List the consumers in a virtual host",
        takes: &[],
        banner: "Listing consumers in vhost {vhost} ...",
        action: List(Listing {
            route: "consumers/{vhost}",
            usual: "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
            plain: "consumer_tag ack_required prefetch_count active activity_status",
            shaped: &[
                ("queue_name", "/queue/name", Plain),
                ("channel_pid", "/channel_details/name", Pid),
                ("arguments", "/arguments", Table),
            ],
        }),
    },
    Command {
        name: "close_connection",
        about: "Close the connection that has this pid or name in list_connections",
        takes: &[Required("connection"), Required("explanation")],
        banner: "Closing connection {connection}, reason: {explanation}...",
        action: Run(close_one),
    },
    Command {
        name: "close_all_connections",
        about: "Close the connections to a virtual host",
        takes: &[
            Required("explanation"),
            Switch("global", "To every virtual host"),
            Setting("limit", "0", "Close no more than this many. 0 is all"),
            Setting("per-connection-delay", "0", "Milliseconds between two, to spread their return"),
        ],
        banner: "",
        action: Run(close_all),
    },
    Command {
        name: "close_all_user_connections",
        about: "Close a user's connections",
        takes: &[Required("username"), Required("explanation")],
        banner: "Closing connections of user {username}, reason: {explanation}...",
        action: Run(|call| close(call, call.route("connections/username/{username}")).map(drop)),
    },
];

/// Returns false if the connection had already closed.
fn close(call: &Call, route: Route) -> Result<bool, Failure> {
    let route = route.header("x-reason", &printable(call.word("explanation")));
    Ok(call.client.send(Method::DELETE, &route, &Value::Null).allow_missing()?.is_some())
}

fn names(call: &Call, route: &str) -> Result<Vec<String>, Failure> {
    Ok(items(call, route)?.iter().map(|connection| plain(&connection["name"])).collect())
}

fn close_one(call: &Call) -> Outcome {
    let wanted = call.word("connection");
    let name = names(call, "connections")?.into_iter().find(|name| name == wanted || pid(name) == wanted);
    let name = name.ok_or_else(|| Failure::new(Exit::Data, format!("there is no connection {wanted}")))?;
    close(call, Route::new(["connections", &name])).map(drop)
}

fn close_all(call: &Call) -> Outcome {
    let limit = call.number("limit")?.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    let delay = Duration::from_millis(call.number("per-connection-delay")?.unwrap_or_default());
    let (route, banner) = if call.switch("global") {
        ("connections", "Closing all connections to the node (across all vhosts), reason: {explanation}...")
    } else {
        ("vhosts/{vhost}/connections", "Closing all connections in vhost {vhost}, reason: {explanation}...")
    };
    call.printer.remark(&call.fill(banner))?;
    let mut closed = 0;
    for name in names(call, route)?.iter().take(limit) {
        if closed > 0 {
            sleep(delay);
        }
        closed += usize::from(close(call, Route::new(["connections", name]))?);
    }
    call.printer.result(&[format!("Closed {closed} connections")], &json!({"result": "ok", "closed": closed}))
}
