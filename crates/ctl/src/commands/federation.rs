//! The commands that RabbitMQ's federation plugin adds.

use serde_json::Value;

use crate::call::Call;
use crate::cell::Shape::Plain;
use crate::command::Action::Run;
use crate::command::Argument::{Required, Switch};
use crate::command::Command;
use crate::failure::{Exit, Failure, Outcome};
use crate::listing::items;
use crate::{Method, Route};

const LINKS: &str = "federation-links";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "federation_status",
        about: "List federation's links in all virtual hosts, and how each is doing",
        takes: &[Switch("only-down", "Only those that are not connected")],
        banner: "Listing federation links ...",
        action: Run(list),
    },
    Command {
        name: "restart_federation_link",
        about: "Have a link of federation finish what is under way, and connect anew",
        takes: &[Required("id")],
        banner: "Restarting federation link {id}",
        action: Run(restart),
    },
];

fn list(call: &Call) -> Outcome {
    let columns = "id vhost type exchange upstream_exchange queue upstream_queue upstream uri status forwarded backlog \
                   last_changed error";
    let columns: Vec<_> = columns.split_whitespace().collect();
    let field = |column| if column == "last_changed" { "timestamp" } else { column };
    let row = |link: &Value| columns.iter().map(|&column| Plain.cell(&link[field(column)])).collect();
    let links = items(call, if call.switch("only-down") { "federation-links/state/down" } else { LINKS })?;
    call.printer.table(&columns, &links.iter().map(row).collect::<Vec<_>>())
}

fn restart(call: &Call) -> Outcome {
    let links = items(call, LINKS)?;
    let link = links.iter().find(|link| link["id"] == call.word("id"));
    let link = link.ok_or_else(|| Failure::new(Exit::Unavailable, "Link with the given ID was not found"))?;
    let [vhost, id, node] = ["vhost", "id", "node"].map(|field| link[field].as_str().unwrap_or_default());
    call.client.send(
        Method::DELETE,
        &Route::new([LINKS, "vhost", vhost, id, node, "restart"]),
        &Value::Null,
    )?;
    Ok(())
}
