//! Virtual hosts.

use serde_json::{Map, Value, json};

use crate::Method;
use crate::call::Call;
use crate::cell::Shape;
use crate::command::Action::{List, Run};
use crate::command::Argument::{self, Required, Setting, Several};
use crate::command::Command;
use crate::failure::{Exit, IfMissing, Outcome};
use crate::listing::Listing;

const METADATA: &[Argument] = &[
    Required("name"),
    Setting("description", "", "What it is for"),
    Setting("tags", "", "Words with commas between"),
    Setting("default-queue-type", "", "classic, quorum or stream"),
];

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "add_vhost",
        about: "Create a virtual host, unless it exists. Nobody is given permissions in it",
        takes: METADATA,
        banner: "Adding vhost \"{name}\" ...",
        action: Run(|call| call.change(Method::POST, "control/vhosts/{name}", metadata(call))),
    },
    Command {
        name: "update_vhost_metadata",
        about: "Change a virtual host's description, tags or default queue type",
        takes: METADATA,
        banner: "Updating metadata of vhost \"{name}\" ...",
        action: Run(|call| update(call, "name", metadata(call))),
    },
    Command {
        name: "set_vhost_tags",
        about: "Replace a virtual host's tags",
        takes: &[Required("name"), Several("tag")],
        banner: "Setting tags for virtual host \"{name}\" to [{tag}] ...",
        action: Run(|call| update(call, "name", json!({"tags": call.words("tag").collect::<Vec<_>>()}))),
    },
    Command {
        name: "delete_vhost",
        about: "Delete a virtual host with all its queues and messages",
        takes: &[Required("name")],
        banner: "Deleting vhost \"{name}\" ...",
        action: Run(|call| {
            call.delete("vhosts/{name}").if_missing(Exit::Data, missing(call.word("name"))).map(drop)
        }),
    },
    Command {
        name: "enable_vhost_deletion_protection",
        about: "Make delete_vhost fail for a virtual host",
        takes: &[Required("name")],
        banner: "Enabling deletion protection for virtual host \"{name}\" ...",
        action: Run(|call| update(call, "name", json!({"protected_from_deletion": true}))),
    },
    Command {
        name: "disable_vhost_deletion_protection",
        about: "Allow a virtual host to be deleted again",
        takes: &[Required("name")],
        banner: "Removing deletion protection from virtual host \"{name}\" ...",
        action: Run(|call| update(call, "name", json!({"protected_from_deletion": false}))),
    },
    Command {
        name: "trace_on",
        about: "Copy each message that is published or delivered to the exchange amq.rabbitmq.trace",
        takes: &[],
        banner: "Starting tracing for vhost \"{vhost}\" ...",
        action: Run(|call| trace(call, true, "Trace enabled for vhost {vhost}")),
    },
    Command {
        name: "trace_off",
        about: "Stop copying messages to amq.rabbitmq.trace",
        takes: &[],
        banner: "Stopping tracing for vhost \"{vhost}\" ...",
        action: Run(|call| trace(call, false, "Trace disabled for vhost {vhost}")),
    },
    Command {
        name: "list_vhosts",
        about: "List virtual hosts",
        takes: &[],
        banner: "Listing vhosts ...",
        action: List(Listing {
            route: "vhosts",
            usual: "name",
            plain: "name description default_queue_type tracing cluster_state",
            shaped: &[("tags", "/tags", Shape::Words)],
        }),
    },
];

fn metadata(call: &Call) -> Value {
    let given = |name: &str| Some((name.replace('-', "_"), call.optional(name)?.into()));
    ["description", "tags", "default-queue-type"].into_iter().filter_map(given).collect::<Map<_, _>>().into()
}

fn missing(name: &str) -> String {
    format!("Virtual host '{name}' does not exist")
}

/// `argument` names the virtual host.
fn update(call: &Call, argument: &str, fields: Value) -> Outcome {
    let name = call.word(argument);
    let route = crate::Route::new(["control", "vhosts", name]);
    call.client.send(Method::PATCH, &route, &fields).if_missing(Exit::Data, missing(name)).map(drop)
}

fn trace(call: &Call, tracing: bool, report: &str) -> Outcome {
    update(call, "vhost", json!({"tracing": tracing}))?;
    call.printer.remark(&call.fill(report))
}
