//! The metrics of shovels and of federation's links.

use std::fmt;

use leveret_links::{LinkKind, LinkName, State, Status};

use super::page::Kind::{Counter, Gauge};
use super::page::Page;
use crate::Api;
use crate::views::federation;

const FAMILY: &str = "link_metrics";

pub(super) type Link = (LinkName, Status);

/// With no virtual host, all are meant.
pub(super) fn sample(api: &Api, vhosts: &[String]) -> Vec<Link> {
    let all = api.links().statuses().into_iter();
    all.filter(|(name, _)| vhosts.is_empty() || vhosts.contains(&name.vhost)).collect()
}

/// RabbitMQ's series. It counts a link that is blocked as running.
pub(super) fn counts(page: &mut Page, links: &[Link]) -> fmt::Result {
    let count = |statuses: [&'static str; 3], of_shovels: bool, status_of: fn(State) -> &'static str| {
        let of_kind = || links.iter().filter(|(name, _)| (name.kind == LinkKind::Shovel) == of_shovels);
        statuses.map(|status| {
            ([("status", status)], of_kind().filter(|it| status_of(it.1.state) == status).count() as u64)
        })
    };
    let of_shovel =
        |state| if state == State::Terminated { "terminated" } else { federation::status_of(state) };
    let shovels = count(["starting", "running", "terminated"], true, of_shovel);
    page.begin(&[FAMILY]);
    page.series(Gauge, "rabbitmq_shovel_dynamic", "Shovels", shovels)?;
    let none = shovels.map(|(labels, _)| (labels, 0));
    page.series(Gauge, "rabbitmq_shovel_static", "Always 0: every shovel is a parameter", none)?;
    let federation = count(["starting", "running", "error"], false, federation::status_of);
    page.series(Gauge, "rabbitmq_federation_links", "Links of federation", federation)
}

pub(super) fn each(page: &mut Page, links: &[Link]) -> fmt::Result {
    let series = |value: fn(&Status) -> Option<u64>| {
        links.iter().filter_map(move |(name, status)| {
            let labels = [
                ("vhost", name.vhost.as_str()),
                ("type", name.kind.name()),
                ("link", &name.name),
                ("upstream", &name.upstream),
                ("source", &name.source),
            ];
            Some((labels, value(status)?))
        })
    };
    page.begin(&[FAMILY]);
    let is_up = series(|it| Some(matches!(it.state, State::Running | State::Blocked).into()));
    page.series(Gauge, "leveret_link_up", "Whether both ends of the link are connected", is_up)?;
    let backlog = series(|it| Some(it.backlog? + it.pending));
    page.series(Gauge, "leveret_link_backlog", "Messages that wait at its source or are under way", backlog)?;
    page.series(
        Counter,
        "leveret_link_forwarded",
        "Messages that its destination has taken",
        series(|it| Some(it.forwarded)),
    )
}
