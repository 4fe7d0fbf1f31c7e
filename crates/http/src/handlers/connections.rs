//! Connections. Seeing another user's takes `monitoring`, and closing it `administrator`.

use leveret_engine::{ConnectionView, Engine, is_named};
use leveret_model::{Command, ConnectionId, Protocol};

use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::views::clients::{Connection, NodeNames};
use crate::{Error, Role};

/// The one with that name, if it is the caller's own or the caller has the role.
pub(super) fn named(request: &Request, name: &str, role: Role) -> Result<ConnectionId, Error> {
    let identity =
        request.find(|engine| engine.clients().connection_identity(engine.clients().connection_id(name)?))?;
    request.caller.require_own(&identity.user, identity.backend.as_ref(), role).map(|()| identity.id)
}

/// Those that the path names and the caller may touch, oldest first.
pub(super) async fn chosen(request: &Request, role: Role) -> Result<Vec<ConnectionId>, Error> {
    if let Some(name) = request.optional("connection") {
        return Ok(vec![named(request, name, role)?]);
    }
    let (vhost, user) = (request.visible_vhost()?, request.optional("user").map(str::as_bytes));
    let caller = &request.caller;
    user.map(|user| caller.require_own(user, caller.backend(), role)).transpose()?;
    let keep = |engine: &Engine, id| {
        engine
            .clients()
            .connection_identity(id)
            .filter(|it| user.is_none_or(|user| is_named(&it.user, it.backend.as_ref(), user)))
            .filter(|it| caller.require_own(&it.user, it.backend.as_ref(), role).is_ok())
            .map(|it| it.id)
    };
    Ok(request.api.gather(|engine| engine.clients().connection_ids(vhost), keep).await?)
}

pub(crate) async fn list(request: Request) -> Result<List<Connection>, Error> {
    described(&request, chosen(&request, Role::Monitoring).await?).await
}

pub(crate) async fn of_mqtt<const IS_WEBSOCKET: bool>(request: Request) -> Result<List<Connection>, Error> {
    let keep = |view: &ConnectionView| view.identity.protocol.is_mqtt() && view.is_websocket == IS_WEBSOCKET;
    described_if(&request, chosen(&request, Role::Monitoring).await?, keep).await
}

pub(crate) async fn of_stomp(request: Request) -> Result<List<Connection>, Error> {
    let keep = |view: &ConnectionView| view.identity.protocol == Protocol::Stomp;
    described_if(&request, chosen(&request, Role::Monitoring).await?, keep).await
}

pub(super) async fn described(request: &Request, ids: Vec<ConnectionId>) -> Result<List<Connection>, Error> {
    described_if(request, ids, |_| true).await
}

async fn described_if(
    request: &Request,
    ids: Vec<ConnectionId>,
    keep: fn(&ConnectionView) -> bool,
) -> Result<List<Connection>, Error> {
    let views =
        request.api.gather(|_| ids, |engine, id| engine.clients().connection_view(id).filter(keep)).await?;
    let (rates, nodes) = (request.rates(views.len())?, NodeNames::new(request.api.handle()));
    Ok(views.into_iter().map(|view| Connection::new(view, &nodes, &rates)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Connection>, Error> {
    list(request).await?.into_one()
}

pub(crate) async fn close(request: Request) -> Result<Done, Error> {
    close_all(&request, chosen(&request, Role::Administrator).await?).await
}

pub(super) async fn close_all(request: &Request, ids: Vec<ConnectionId>) -> Result<Done, Error> {
    let reason = request.headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    let reason = reason.unwrap_or("Closed via management plugin".into());
    request.change(Command::CloseConnections { connections: ids, reason: reason.into() }).await.map(|()| Done)
}
