//! The commands that RabbitMQ's shovel plugin adds.

use crate::call::Call;
use crate::cell::Shape::Plain;
use crate::command::Action::{List, Run};
use crate::command::Argument::{Required, Switch};
use crate::command::Command;
use crate::failure::{Exit, IfMissing, Outcome};
use crate::listing::Listing;

const SHOVEL: &str = "shovels/vhost/{vhost}/{name}";
const MISSING: &str = "Shovel with the given name was not found";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "shovel_status",
        about: "List the shovels of all virtual hosts, and how each is doing",
        takes: &[],
        banner: "Shovel status ...",
        action: List(Listing {
            route: "shovels",
            usual: "name vhost type state source source_protocol source_address source_queue source_exchange source_exchange_key \
                    destination destination_protocol destination_address destination_queue destination_exchange destination_exchange_key \
                    forwarded pending backlog remaining last_changed termination_reason",
            plain: "name vhost type state forwarded pending unroutable backlog remaining",
            shaped: &[
                ("source", "/src_uri", Plain),
                ("source_protocol", "/src_protocol", Plain),
                ("source_address", "/src_address", Plain),
                ("source_queue", "/src_queue", Plain),
                ("source_exchange", "/src_exchange", Plain),
                ("source_exchange_key", "/src_exchange_key", Plain),
                ("destination", "/dest_uri", Plain),
                ("destination_protocol", "/dest_protocol", Plain),
                ("destination_address", "/dest_address", Plain),
                ("destination_queue", "/dest_queue", Plain),
                ("destination_exchange", "/dest_exchange", Plain),
                ("destination_exchange_key", "/dest_exchange_key", Plain),
                ("last_changed", "/timestamp", Plain),
                ("termination_reason", "/reason", Plain),
            ],
        }),
    },
    Command {
        name: "restart_shovel",
        about: "Have a shovel finish what is under way, and connect anew",
        takes: &[Required("name")],
        banner: "Restarting dynamic Shovel {name} in virtual host {vhost}",
        action: Run(|call| {
            call.delete(&format!("{SHOVEL}/restart")).if_missing(Exit::Unavailable, MISSING).map(drop)
        }),
    },
    Command {
        name: "delete_shovel",
        about: "Delete a shovel",
        takes: &[Required("name"), Switch("force", "Also if it is internal")],
        banner: "Deleting shovel {name} in vhost {vhost}",
        action: Run(delete),
    },
];

fn delete(call: &Call) -> Outcome {
    call.get(SHOVEL).if_missing(Exit::Unavailable, MISSING)?;
    let route = if call.switch("force") { "parameters/shovel/{vhost}/{name}" } else { SHOVEL };
    call.delete(route).if_missing(Exit::Unavailable, MISSING).map(drop)
}
