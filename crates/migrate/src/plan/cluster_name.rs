//! A federated exchange's queue at its upstream is named after the downstream's cluster. Under another name, Leveret would
//! make a new queue there, and the messages in RabbitMQ's would never come.

use super::survey::{Selection, Side, Survey, text_of};
use crate::error::Error;

pub(super) const PARAMETER: &str = "cluster_name";

/// The name that Leveret has to take, if any. It fails if Leveret cannot take that.
pub(super) fn to_adopt<'a>(survey: &'a Survey, selection: &Selection) -> Result<Option<&'a str>, Error> {
    let (theirs, ours) = (&survey.rabbitmq.cluster_name, &survey.leveret.cluster_name);
    if theirs == ours || !federates_exchanges(&survey.rabbitmq, selection) {
        return Ok(None);
    }
    let obstacle = if federates_exchanges(&survey.leveret, &Selection::default()) {
        format!("Leveret's own federated exchanges rely on the name '{ours}'. End their links first")
    } else if survey.is_leveret_named {
        // If that name is in its configuration, the next start would undo an import.
        format!(
            "Leveret has been named '{ours}'. Set `cluster_name = {theirs}` in its configuration, and restart it"
        )
    } else {
        return Ok(Some(theirs));
    };
    Err(Error::Refused(format!(
        "RabbitMQ has federated exchanges, whose messages wait upstream under its cluster name '{theirs}'. {obstacle}"
    )))
}

fn federates_exchanges(side: &Side, selection: &Selection) -> bool {
    let has_upstream = |vhost: &str| {
        side.list("parameters")
            .iter()
            .any(|it| it["component"] == "federation-upstream" && it["vhost"] == vhost)
    };
    side.list("policies").iter().any(|policy| {
        let mut keys = policy["definition"].as_object().into_iter().flat_map(|it| it.keys());
        matches!(text_of(policy, "apply-to"), "all" | "exchanges")
            && keys.any(|key| key.starts_with("federation-upstream"))
            && selection.has_vhost(text_of(policy, "vhost"))
            && has_upstream(text_of(policy, "vhost"))
    })
}
