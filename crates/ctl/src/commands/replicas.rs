//! The commands of `rabbitmq-queues`. Every node holds every queue, under one leader, so there is nothing to place.

use serde_json::Value;

use super::cluster::{nodes, votes};
use super::streams::{done, table};
use crate::call::Call;
use crate::command::Action::Run;
use crate::command::Argument::{Required, Setting, Several, Switch};
use crate::command::{Argument, Command};
use crate::failure::{Exit, Failure, IfMissing, Outcome};
use crate::text::plain;

const ON_EVERY_NODE: &str = "every node of a Leveret cluster holds every queue and every stream, so replicas cannot \
                             be chosen. Add a node to the cluster, or remove one with forget_cluster_node";
const VHOSTS: Argument = Setting("vhost-pattern", "", "Ignored");
const QUEUES: Argument = Setting("queue-pattern", "", "Ignored");
const ERRORS_ONLY: Argument = Switch("errors-only", "Ignored");
const MEMBERSHIP: Argument = Setting("membership", "", "Ignored");

const fn refused(name: &'static str, takes: &'static [Argument]) -> Command {
    Command {
        name,
        about: "Fails: every node holds every queue and stream",
        takes,
        banner: "",
        action: Run(|_| Err(Failure::new(Exit::Unavailable, ON_EVERY_NODE))),
    }
}

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "quorum_status",
        about: "Show the nodes that hold a quorum queue. The indexes are those of the cluster's one journal",
        takes: &[Required("queue")],
        banner: "Status of quorum queue {queue} ...",
        action: Run(quorum_status),
    },
    Command {
        name: "rebalance",
        about: "Succeed if there is a leader. It leads all queues, so none is moved",
        takes: &[Required("type"), VHOSTS, QUEUES],
        banner: "",
        action: Run(|call| match call.word("type") {
            "all" | "quorum" | "stream" => name_the_leader(call),
            other => Err(Failure::new(
                Exit::Unavailable,
                format!("type {other} is not supported. Try one of all, quorum, stream."),
            )),
        }),
    },
    Command {
        name: "post_upgrade",
        about: "The same as rebalance all",
        takes: &[],
        banner: "",
        action: Run(name_the_leader),
    },
    Command {
        name: "grow",
        about: "Succeed if the node is a voting member that runs and has caught up, since it then holds every queue",
        takes: &[Required("member"), Required("strategy"), VHOSTS, QUEUES, ERRORS_ONLY, MEMBERSHIP],
        banner: "",
        action: Run(grow),
    },
    refused("shrink", &[Several("words"), VHOSTS, QUEUES, ERRORS_ONLY]),
    refused("add_member", &[Required("queue"), Required("member"), MEMBERSHIP]),
    refused("delete_member", &[Required("queue"), Required("member")]),
    refused("add_replica", &[Required("stream"), Required("member")]),
    refused("delete_replica", &[Required("stream"), Required("member")]),
];

fn led_cluster(call: &Call) -> Result<Value, Failure> {
    let cluster = call.get("cluster")?;
    match cluster["refusal"].as_str() {
        Some(refusal) => Err(Failure::new(Exit::Unavailable, refusal)),
        None => Ok(cluster),
    }
}

fn name_the_leader(call: &Call) -> Outcome {
    done(call, &format!("No queue was moved: {} leads them all", plain(&led_cluster(call)?["leader"])))
}

fn grow(call: &Call) -> Outcome {
    if !["all", "even"].contains(&call.word("strategy")) {
        return Err(Failure::usage("the strategy must be all or even"));
    }
    let host = |name: &str| name.rsplit('@').next().unwrap_or(name).to_ascii_lowercase();
    let cluster = led_cluster(call)?;
    match nodes(&cluster).find(|node| host(&plain(&node["name"])) == host(call.word("member"))) {
        Some(node) if node["running"] != true => {
            Err(Failure::new(Exit::Unavailable, call.fill("node {member} is not running")))
        }
        Some(node) if votes(node) && node["caught_up"] == true => {
            done(call, "{member} holds every queue already")
        }
        Some(_) => Err(Failure::new(Exit::Unavailable, call.fill("node {member} has not caught up yet"))),
        None => Err(Failure::usage(call.fill("node {member} is not a member of the cluster"))),
    }
}

fn quorum_status(call: &Call) -> Outcome {
    let queue = call
        .get("queues/{vhost}/{queue}")
        .if_missing(Exit::Data, call.fill("The queue '{queue}' does not exist in vhost '{vhost}'"))?;
    if queue["type"] != "quorum" {
        let problem = format!("Cannot get quorum status of a {} queue", plain(&queue["type"]));
        return Err(Failure::new(Exit::Unavailable, problem));
    }
    let cluster = call.get("cluster")?;
    let row = |node: &Value| {
        let is_leader = node["name"] == cluster["leader"];
        [
            node["name"].clone(),
            if node["running"] == true { node["role"].clone() } else { "noproc".into() },
            if votes(node) { "voter" } else { "promotable" }.into(),
            if is_leader { cluster["committed"].clone() } else { Value::Null },
            cluster["term"].clone(),
            node["lag_entries"].clone(),
        ]
    };
    let members = nodes(&cluster).filter(|node| node["role"] != "outsider");
    table(call, ["Node Name", "Raft State", "Membership", "Commit Index", "Term", "Lag"], members.map(row))
}
