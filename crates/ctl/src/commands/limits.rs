//! Limits of virtual hosts and of users.

use serde_json::{Map, Value, json};

use crate::call::Call;
use crate::cell::Shape;
use crate::command::Action::Run;
use crate::command::Argument::{Required, Setting, Switch};
use crate::command::Command;
use crate::failure::{Exit, Failure, Outcome};
use crate::listing::items;

const VHOST_LIMITS: &str = "parameters/vhost-limits/{vhost}/limits";

struct Owner {
    column: &'static str,
    /// Lists everyone's limits.
    route: &'static str,
    limits: [&'static str; 2],
}

const VHOST: Owner =
    Owner { column: "vhost", route: "vhost-limits", limits: ["max-connections", "max-queues"] };
const USER: Owner =
    Owner { column: "user", route: "user-limits", limits: ["max-connections", "max-channels"] };

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "set_vhost_limits",
        about: "Replace a virtual host's limits with JSON: max-connections and max-queues. -1 is no limit",
        takes: &[Required("definition")],
        banner: "Setting vhost limits to \"{definition}\" for vhost \"{vhost}\" ...",
        action: Run(|call| call.put(VHOST_LIMITS, json!({"value": VHOST.parse(call)?}))),
    },
    Command {
        name: "clear_vhost_limits",
        about: "Lift a virtual host's limits",
        takes: &[],
        banner: "Clearing vhost \"{vhost}\" limits ...",
        action: Run(|call| call.clear(VHOST_LIMITS)),
    },
    Command {
        name: "list_vhost_limits",
        about: "Show a virtual host's limits",
        takes: &[Switch("global", "Of every virtual host")],
        banner: "",
        action: Run(|call| VHOST.list(call)),
    },
    Command {
        name: "set_user_limits",
        about: "Set a user's limits with JSON: max-connections and max-channels. -1 is no limit",
        takes: &[Required("username"), Required("definition")],
        banner: "Setting user limits to \"{definition}\" for user \"{username}\" ...",
        action: Run(|call| {
            let set = |(limit, value)| {
                call.put(&format!("user-limits/{{username}}/{limit}"), json!({"value": value}))
            };
            USER.parse(call)?.into_iter().try_for_each(set)
        }),
    },
    Command {
        name: "clear_user_limits",
        about: "Lift a user's max-connections, max-channels, or `all`",
        takes: &[Required("username"), Required("limit")],
        banner: "Clearing limit \"{limit}\" for user \"{username}\" ...",
        action: Run(|call| {
            let chosen = call.word("limit");
            let limits = if chosen == "all" { &USER.limits[..] } else { &[USER.known(chosen)?] };
            limits.iter().try_for_each(|limit| call.clear(&format!("user-limits/{{username}}/{limit}")))
        }),
    },
    Command {
        name: "list_user_limits",
        about: "Show a user's limits",
        takes: &[Setting("user", "guest", "The user"), Switch("global", "Of every user")],
        banner: "",
        action: Run(|call| USER.list(call)),
    },
];

impl Owner {
    fn known(&self, name: &str) -> Result<&'static str, Failure> {
        self.limits.into_iter().find(|limit| *limit == name).ok_or_else(|| {
            Failure::new(
                Exit::Data,
                format!("\"{name}\" is not a limit: there are {}", self.limits.join(" and ")),
            )
        })
    }

    /// Each of a user's limits is a request of its own, so all are checked before the first is sent.
    fn parse(&self, call: &Call) -> Result<Map<String, Value>, Failure> {
        match call.json("definition")? {
            Value::Object(limits) if limits.values().all(Value::is_i64) => {
                limits.keys().try_for_each(|name| self.known(name).map(drop))?;
                Ok(limits)
            }
            _ => Err(Failure::new(
                Exit::Data,
                "the limits must be whole numbers, as in {\"max-connections\": 100}",
            )),
        }
    }

    fn list(&self, call: &Call) -> Outcome {
        let Self { column, route, .. } = self;
        if call.switch("global") {
            call.printer.remark(&format!("Listing limits for all {column}s ..."))?;
            let row =
                |item: &Value| vec![Shape::Plain.cell(&item[column]), Shape::Document.cell(&item["value"])];
            return call
                .printer
                .table(&[column, "limits"], &items(call, route)?.iter().map(row).collect::<Vec<_>>());
        }
        call.printer.remark(&format!("Listing limits for {column} \"{}\" ...", call.word(column)))?;
        let found = items(call, &format!("{route}/{{{column}}}"))?;
        let limits = found.first().map_or_else(|| json!({}), |item| item["value"].clone());
        call.printer.result(&[limits.to_string()], &limits)
    }
}
