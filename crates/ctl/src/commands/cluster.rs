//! The nodes of a cluster.

use serde_json::{Value, json};

use crate::call::Call;
use crate::command::Action::Run;
use crate::command::Argument::{Optional, Required};
use crate::command::Command;
use crate::failure::Outcome;
use crate::text::plain;
use crate::{Error, Method, counted, size};

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "cluster_status",
        about: "Show the nodes, their roles, and how far each is behind",
        takes: &[],
        banner: "",
        action: Run(show),
    },
    Command {
        name: "await_online_nodes",
        about: "Wait until there is a leader, and this many nodes run and have caught up",
        takes: &[Required("count")],
        banner: "Will wait for at least {count} nodes to be online ...",
        action: Run(await_online_nodes),
    },
    Command {
        name: "transfer_leadership",
        about: "Make the node the leader, or else any other",
        takes: &[Optional("successor")],
        banner: "Handing over ...",
        action: Run(|call| {
            change(call, Method::POST, "cluster/leader", json!({"node": call.optional("successor")}))
        }),
    },
    Command {
        name: "drain",
        about: "Close this node's ports for all messaging protocols and its clients' connections, and have another node lead",
        takes: &[],
        banner: "Will put the node into maintenance mode. The node will no longer serve any client traffic!",
        action: Run(|call| change(call, Method::POST, "control/drain", Value::Null)),
    },
    Command {
        name: "revive",
        about: "End a drain, so that this node takes clients again",
        takes: &[],
        banner: "Will put the node back into regular operating mode ...",
        action: Run(|call| change(call, Method::POST, "control/revive", Value::Null)),
    },
    Command {
        name: "await_online_quorum_plus_one",
        about: "Wait until a majority runs and has caught up without this node",
        takes: &[],
        banner: "Will wait until the cluster can do without this node ...",
        action: Run(await_spare_voter),
    },
    Command {
        name: "has_reached_target_cluster_size",
        about: "Fail unless the cluster has as many members as are configured",
        takes: &[],
        banner: "",
        action: Run(|call| {
            super::checks::ask(call, "reached-target-cluster-size", "Target cluster size has been reached")
        }),
    },
    Command {
        name: "forget_cluster_node",
        about: "Remove a node from the cluster",
        takes: &[Required("member")],
        banner: "Removing node {member} from the cluster",
        action: Run(|call| change(call, Method::DELETE, "cluster/nodes/{member}", Value::Null)),
    },
];

/// The broker's own words say which node is missing.
fn change(call: &Call, method: Method, route: &str, body: Value) -> Outcome {
    Ok(call.client.send(method, &call.route(route), &body).map(drop)?)
}

pub(super) fn nodes(cluster: &Value) -> impl Iterator<Item = &Value> + Clone {
    cluster["nodes"].as_array().into_iter().flatten()
}

pub(super) fn votes(node: &Value) -> bool {
    node["role"] != "learner" && node["role"] != "outsider"
}

fn await_online_nodes(call: &Call) -> Outcome {
    let wanted = call.number("count")?.unwrap_or_default();
    let shortfall = || match call.get("cluster") {
        Ok(cluster) if cluster["leader"].is_null() => Ok(Some(plain(&cluster["refusal"]))),
        Ok(cluster) => {
            let online = nodes(&cluster).filter(|node| node["caught_up"] == true).count() as u64;
            Ok((online < wanted).then(|| format!("{} online", counted(online, "node"))))
        }
        Err(error) if error.is_temporary() => Ok(Some(error.to_string())),
        Err(error) => Err(error),
    };
    call.wait("the nodes were not online in time", || {
        call.why_not_ready()?.map_or_else(shortfall, |reason| Ok(Some(reason)))
    })
}

/// A node that is drained is about to stop, and one that is far behind would hold up confirms, so neither counts.
fn await_spare_voter(call: &Call) -> Outcome {
    let shortfall = || {
        let (own, cluster) = (call.get(super::status::ROUTE)?["node"].take(), call.get("cluster")?);
        let voters = nodes(&cluster).filter(|node| votes(node));
        let is_own = |node: &Value| node["name"] == own && node["running"] == true;
        let (count, others) = (voters.clone().count(), voters.clone().filter(|node| !is_own(node)));
        let fit = others.filter(|node| node["caught_up"] == true && node["drained"] != true).count();
        let is_alone = count == 1 && cluster["refusal"].is_null();
        let is_needed = voters.clone().any(is_own) && fit <= count / 2 && !is_alone;
        Ok::<_, Error>(
            is_needed.then(|| format!("of its {count} nodes, {fit} others are in service and up to date")),
        )
    };
    call.wait("the cluster still needs this node", || match shortfall() {
        Err(error) if error.is_temporary() => Ok(Some(error.to_string())),
        answer => answer,
    })
}

fn describe(node: &Value, feature_level: &Value) -> String {
    let mut facts = vec![plain(&node["role"])];
    facts.extend(node["address"].as_str().filter(|address| !address.is_empty()).map(String::from));
    facts.extend(node["product_version"].as_str().map(|version| format!("Leveret {version}")));
    let higher_level =
        node["max_feature_level"].as_u64().filter(|&level| Some(level) > feature_level.as_u64());
    facts.extend(higher_level.map(|level| format!("ready for feature level {level}")));
    facts.extend(node["lag_entries"].as_u64().filter(|_| node["role"] != "leader").map(|entries| {
        match (entries, node["lag_bytes"].as_u64()) {
            (0, _) => "up to date".into(),
            (_, Some(bytes)) => format!("{} behind", size(bytes)),
            (_, None) => "needs a whole copy".into(),
        }
    }));
    facts.extend((node["drained"] == true).then(|| "drained".into()));
    facts.extend(node["fault"].as_str().map(|fault| format!("OUT OF REACH: {fault}")));
    format!("{}: {}", plain(&node["name"]), facts.join(", "))
}

/// Scripts look for `rabbitmqctl`'s headings, and for its fields in JSON.
pub(super) fn show(call: &Call) -> Outcome {
    let mut cluster = call.get("cluster")?;
    let members = nodes(&cluster).filter(|node| node["role"] != "outsider");
    let name = |node: &Value| plain(&node["name"]);
    let all: Vec<_> = members.clone().map(name).collect();
    let running: Vec<_> = members.filter(|node| node["running"] == true).map(name).collect();
    let alarms = nodes(&cluster).flat_map(|node| {
        let resources = node["alarms"].as_array().into_iter().flatten();
        resources
            .map(|resource| json!({"node": node["name"], "type": "resource_limit", "resource": resource}))
    });
    let alarms: Vec<_> = alarms.collect();
    let alarm = |alarm: &Value| {
        format!("Resource limit alarm: {} on node {}", plain(&alarm["resource"]), plain(&alarm["node"]))
    };
    let leader = cluster["leader"]
        .as_str()
        .map_or_else(|| format!("none: {}", plain(&cluster["refusal"])), String::from);
    let mut basics = vec![
        format!("Cluster name: {}", plain(&cluster["name"])),
        format!("Leader: {leader}"),
        format!("Term: {}", cluster["term"]),
        format!("Committed entries: {}", cluster["committed"]),
        format!("Nodes that may still be lost: {}", cluster["spare_voters"].as_u64().unwrap_or(0)),
    ];
    basics.extend(cluster["leader_change"].as_object().and_then(|change| {
        let (at, previous) = (change.get("at")?, change.get("previous")?);
        Some(format!("Leader since: {}, after {}", plain(at), plain(previous)))
    }));
    basics.extend(cluster["feature_level"].as_u64().map(|level| format!("Feature level: {level}")));
    let mut lines = Vec::new();
    for (heading, section) in [
        ("Basics", basics),
        ("Disk Nodes", all.clone()),
        ("Running Nodes", running.clone()),
        ("Roles", nodes(&cluster).map(|node| describe(node, &cluster["feature_level"])).collect()),
        ("Alarms", alarms.iter().map(alarm).collect()),
    ] {
        lines.extend([String::new(), heading.to_owned(), String::new()]);
        lines.extend(if section.is_empty() { vec!["(none)".into()] } else { section });
    }
    call.printer.remark(&format!("Cluster status of node {} ...", plain(&cluster["seen_by"])))?;

    let fields = json!({
        "cluster_name": cluster["name"], "disk_nodes": all, "running_nodes": running, "alarms": alarms, "partitions": {},
    });
    if let (Some(cluster), Value::Object(fields)) = (cluster.as_object_mut(), fields) {
        cluster.extend(fields);
    }
    call.printer.result(&lines[1..], &cluster)
}
