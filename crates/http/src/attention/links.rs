//! The rules by which a shovel or a link of federation is said to be in trouble.

use leveret_links::{LinkKind, LinkName, State, Status};

use super::{Finding, Link, Trouble};

pub(super) fn finding(name: LinkName, status: Status) -> Option<Finding> {
    let is_shovel = name.kind == LinkKind::Shovel;
    let link = Link {
        link: name.kind.name(),
        id: name.id(),
        upstream: Some(name.upstream).filter(|_| !is_shovel),
        reason: status.reason?,
    };
    let trouble = match status.state {
        State::Terminated => {
            let down_ms = status.state_since.elapsed().unwrap_or_default().as_millis() as u64;
            Trouble::LinkDown { link, down_ms }
        }
        State::Running => Trouble::LinkBlocked { link, messages: status.unroutable },
        State::Blocked | State::Starting => {
            Trouble::LinkBlocked { link, messages: status.pending + status.backlog.unwrap_or(0) }
        }
    };
    Some(trouble.at(name.vhost, name.name))
}
