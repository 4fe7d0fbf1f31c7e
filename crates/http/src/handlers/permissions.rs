//! Permissions and topic permissions.

use leveret_model::{Actor, Command, Name, Put};

use crate::Error;
use crate::definitions::accounts::{Permission, TopicPermission};
use crate::reply::{Done, List, One};
use crate::request::Request;

/// The path's virtual host, and a test for the path's user. Either may be absent.
fn scope(request: &Request) -> Result<(Option<&str>, impl Fn(&Name) -> bool), Error> {
    let user = request.existing_user()?;
    Ok((request.visible_vhost()?, move |name: &Name| user.is_none_or(|user| **name == *user.as_bytes())))
}

pub(crate) async fn list(request: Request) -> Result<List<Permission>, Error> {
    let (vhost, is_wanted) = scope(&request)?;
    request.read(|engine| {
        engine.catalog().permissions(vhost).filter(|it| is_wanted(&it.user)).map(Into::into).collect()
    })
}

pub(crate) async fn show(request: Request) -> Result<One<Permission>, Error> {
    list(request).await?.into_one()
}

pub(crate) async fn grant(request: Request, mut permission: Permission) -> Result<Put, Error> {
    (permission.vhost, permission.user) = (request.vhost().into(), request.segment("user").into());
    let permission = permission.compile()?;
    request.execute(Actor::Operator, Command::PutPermission(permission)).await?.map_err(Error::invalid)
}

pub(crate) async fn revoke(request: Request) -> Result<Done, Error> {
    request
        .change(Command::DeletePermission {
            vhost: request.vhost().into(),
            user: request.segment("user").into(),
        })
        .await
        .map(|()| Done)
}

pub(crate) async fn list_topics(request: Request) -> Result<List<TopicPermission>, Error> {
    let (vhost, is_wanted) = scope(&request)?;
    request.read(|engine| {
        engine.catalog().topic_permissions(vhost).filter(|it| is_wanted(&it.user)).map(Into::into).collect()
    })
}

pub(crate) async fn show_topics(request: Request) -> Result<List<TopicPermission>, Error> {
    Some(list_topics(request).await?).filter(|list| !list.0.is_empty()).ok_or_else(Error::not_found)
}

pub(crate) async fn grant_topics(request: Request, mut permission: TopicPermission) -> Result<Put, Error> {
    (permission.vhost, permission.user) = (request.vhost().into(), request.segment("user").into());
    let permission = permission.compile()?;
    request.execute(Actor::Operator, Command::PutTopicPermission(permission)).await?.map_err(Error::invalid)
}

pub(crate) async fn revoke_topics(request: Request) -> Result<Done, Error> {
    let (vhost, user) = (request.vhost().into(), request.segment("user").into());
    let exchange = request.optional("exchange").map(String::from);
    request.change(Command::DeleteTopicPermissions { vhost, user, exchange }).await.map(|()| Done)
}
