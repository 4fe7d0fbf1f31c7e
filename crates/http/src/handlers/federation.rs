//! The statuses of federation's links. They follow from parameters and policies.

use leveret_links::{LinkKind, LinkName, State, Status};

use crate::Error;
use crate::reply::{Done, List};
use crate::request::Request;
use crate::views::federation::FederationLink;

/// The tag `monitoring`, which these routes need, sees all virtual hosts.
fn links(request: &Request) -> Result<impl Iterator<Item = (LinkName, Status)>, Error> {
    let (vhost, all) = (request.visible_vhost()?, request.api.links().statuses().into_iter());
    Ok(all.filter(move |(name, _)| name.kind != LinkKind::Shovel && vhost.is_none_or(|it| it == name.vhost)))
}

pub(crate) async fn list<const ONLY_DOWN: bool>(request: Request) -> Result<List<FederationLink>, Error> {
    let wanted = links(&request)?.filter(|(_, status)| !ONLY_DOWN || status.state == State::Terminated);
    Ok(wanted.map(|(name, status)| FederationLink::new(name, status, request.node())).collect())
}

/// Links run on the leader, so the path's node is not looked at.
pub(crate) async fn restart(request: Request) -> Result<Done, Error> {
    let found = links(&request)?.find(|(name, _)| name.id() == request.segment("id"));
    found.filter(|(name, _)| request.api.links().restart(name)).map(|_| Done).ok_or_else(Error::not_found)
}
