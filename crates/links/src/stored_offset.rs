//! How far a link has got in a stream of a broker that does not store that for it. This broker does instead.

use leveret_model::{Actor, LinkRequest, LocalClient, LocalKind, Operation, Reply, SessionRequest};
use leveret_node::{LocalConnection, SessionError};

use crate::link::Link;
use crate::route::Route;

fn open(link: &Link<'_, impl Route>) -> Result<LocalConnection, SessionError> {
    let vhost = link.registration.name.vhost.as_str().into();
    let client = LocalClient { kind: LocalKind::Link, actor: Actor::Operator, vhost };
    let connection = link.registration.links.handle().connect(&client)?;
    let name = link.unique_name(&format!("offset {}", link.settings.source_name));
    connection.send(Operation::Session(SessionRequest::Link(LinkRequest::Claim(name).into())))?;
    Ok(connection)
}

/// It fails only if the broker stops, or the link's virtual host is gone, and either stops the link too.
pub(crate) async fn load(link: &Link<'_, impl Route>) -> Option<i64> {
    let reply = open(link).ok()?.ask(SessionRequest::Link(LinkRequest::Offset.into())).await.ok()?;
    if let Reply::Count(offset) = reply { offset.try_into().ok() } else { None }
}

/// It waits for nothing, since an offset that is not stored costs only duplicates.
pub(crate) fn store(link: &Link<'_, impl Route>, offset: Option<i64>) {
    let request = LinkRequest::SetOffset(offset.and_then(|it| it.try_into().ok()));
    _ = open(link).map(|it| it.send(Operation::Session(SessionRequest::Link(request.into()))));
}
