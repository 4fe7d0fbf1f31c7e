//! Settings of the running node.

use leveret_config::{InvalidValue, parse_fraction, parse_ratio, parse_size};
use serde_json::{Value, json};

use crate::call::Call;
use crate::command::Action::{List, Run};
use crate::command::Argument::{Optional, Required, Switch};
use crate::command::Command;
use crate::erlang::{self, Expression};
use crate::failure::{Failure, Outcome};
use crate::listing::Listing;
use crate::{Error, Method, Route};

const ROUTE: &str = "control/settings";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "set_vm_memory_high_watermark",
        about: "Set the memory alarm until the process ends: a fraction such as 0.6, or `absolute 2GB`",
        takes: &[Required("fraction"), Optional("size")],
        banner: "",
        action: Run(set_memory_watermark),
    },
    Command {
        name: "set_disk_free_limit",
        about: "Set the disk alarm until the process ends: a size such as 2GB, or `mem_relative 1.5`",
        takes: &[Required("size"), Optional("fraction")],
        banner: "",
        action: Run(set_disk_limit),
    },
    Command {
        name: "set_consumer_timeout",
        about: "Set the time to acknowledge a delivery, until the process ends. `infinity` turns it off",
        takes: &[Required("milliseconds")],
        banner: "Setting the consumer timeout to {milliseconds} ...",
        action: Run(|call| {
            let is_off = call.word("milliseconds") == "infinity";
            set(
                call,
                "consumer_timeout",
                json!(if is_off { None } else { call.number::<u64>("milliseconds")? }),
            )
        }),
    },
    Command {
        name: "get_consumer_timeout",
        about: "Show the time to acknowledge a delivery, in milliseconds",
        takes: &[],
        banner: "",
        action: Run(|call| show_timeout(call, |milliseconds| milliseconds.to_string(), "infinity")),
    },
    Command {
        name: "eval",
        about: "Accept the Erlang that reads or sets consumer_timeout, or checks a password, and no other",
        takes: &[Required("expression")],
        banner: "",
        action: Run(evaluate),
    },
    Command {
        name: "set_cluster_name",
        about: "Set the name that clients, the API and metrics show",
        takes: &[Required("name")],
        banner: "Setting cluster name to {name} ...",
        action: Run(|call| call.put("cluster-name", json!({"name": call.word("name")}))),
    },
    Command {
        name: "list_feature_flags",
        about: "List the feature flags that the API reports",
        takes: &[],
        banner: "Listing feature flags ...",
        action: List(Listing {
            route: "feature-flags",
            usual: "name state",
            plain: "name state stability provided_by desc doc_url",
            shaped: &[],
        }),
    },
    Command {
        name: "enable_feature_flag",
        about: "Succeed for `all`, and for each flag of RabbitMQ: they are always enabled",
        takes: &[Required("flag"), Switch("opt-in", "Ignored"), Switch("experimental", "Ignored")],
        banner: "Enabling feature flag \"{flag}\" ...",
        action: Run(|call| {
            match call.client.send(Method::PUT, &call.route("feature-flags/{flag}/enable"), &Value::Null) {
                Err(error @ Error::Refused { status: 400, .. }) => Err(Failure::usage(error)),
                answer => Ok(answer.map(drop)?),
            }
        }),
    },
    Command {
        name: "list_deprecated_features",
        about: "List what RabbitMQ deprecates, and works here",
        takes: &[],
        banner: "Listing deprecated features ...",
        action: List(Listing {
            route: "deprecated-features",
            usual: "name deprecation_phase state",
            plain: "name deprecation_phase state provided_by desc doc_url",
            shaped: &[],
        }),
    },
];

fn set(call: &Call, name: &str, value: Value) -> Outcome {
    call.change(Method::PATCH, ROUTE, json!({name: value}))
}

fn parsed<T>(text: &str, parse: fn(&str) -> Result<T, InvalidValue>) -> Result<T, Failure> {
    parse(text).map_err(|problem| Failure::usage(format!("\"{text}\": {problem}")))
}

fn set_memory_watermark(call: &Call) -> Outcome {
    let (limit, shown) = match (call.word("fraction"), call.optional("size")) {
        ("absolute", Some(size)) => (json!({"absolute": parsed(size, parse_size)?}), format!("{size} bytes")),
        (fraction, None) => (json!({"relative": parsed(fraction, parse_fraction)?}), fraction.to_owned()),
        _ => return Err(Failure::usage("give a fraction such as 0.6, or `absolute` and a size such as 2GB")),
    };
    call.printer.remark(&format!("Setting memory threshold on the node to {shown} ..."))?;
    set(call, "vm_memory_high_watermark", limit)
}

fn set_disk_limit(call: &Call) -> Outcome {
    let (limit, shown) = match (call.word("size"), call.optional("fraction")) {
        ("mem_relative", Some(ratio)) => {
            (json!({"relative": parsed(ratio, parse_ratio)?}), format!("{ratio} times the total RAM"))
        }
        (size, None) => (json!({"absolute": parsed(size, parse_size)?}), format!("{size} bytes")),
        _ => {
            return Err(Failure::usage("give a size such as 2GB, or `mem_relative` and a ratio such as 1.5"));
        }
    };
    call.printer.remark(&format!("Setting disk free limit on the node to {shown} ..."))?;
    set(call, "disk_free_limit", limit)
}

fn show_timeout(call: &Call, show: fn(u64) -> String, if_off: &str) -> Outcome {
    let timeout = call.get(ROUTE)?["consumer_timeout"].as_u64();
    call.printer.result(
        &[timeout.map_or_else(|| if_off.to_owned(), show)],
        &json!({"result": "ok", "value": timeout}),
    )
}

fn evaluate(call: &Call) -> Outcome {
    match erlang::parse(call.word("expression")) {
        Some(Expression::GetTimeout) => {
            show_timeout(call, |milliseconds| format!("{{ok,{milliseconds}}}"), "undefined")
        }
        Some(Expression::SetTimeout(timeout)) => {
            set(call, "consumer_timeout", json!(timeout))?;
            call.printer.result(&["ok"], &json!({"result": "ok"}))
        }
        Some(Expression::ReachedTargetSize) => {
            let is_reached = match call.get("health/checks/reached-target-cluster-size") {
                Err(Error::Refused { status: 503, .. }) => false,
                answer => answer.map(|_| true)?,
            };
            call.printer.result(&[is_reached.to_string()], &json!({"result": "ok", "value": is_reached}))
        }
        Some(Expression::CheckPassword { user, password }) => {
            let route = Route::new(["control", "users", &user, "authenticate"]);
            let answer = call.client.send(Method::POST, &route, &json!({"password": password}))?;
            // Puppet looks only for the word `refused`.
            let term = if answer["valid"] == true { "{ok,user}" } else { "{refused,invalid_credentials}" };
            call.printer.result(&[term], &json!({"result": "ok", "value": term}))
        }
        None => Err(Failure::usage(
            "Leveret runs no Erlang. eval accepts only application:get_env(rabbit, consumer_timeout)., \
             application:set_env(rabbit, consumer_timeout, MILLISECONDS)., \
             rabbit_nodes:reached_target_cluster_size(). and \
             rabbit_access_control:check_user_pass_login(USER, PASSWORD). \
             The commands get_consumer_timeout, set_consumer_timeout and authenticate_user do the same",
        )),
    }
}
