//! Permissions and topic permissions.

use leveret_engine::{Name, Put};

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
    request
        .read(|broker| broker.permissions(vhost).filter(|it| is_wanted(&it.user)).map(Into::into).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Permission>, Error> {
    list(request).await?.into_one()
}

pub(crate) async fn grant(request: Request, mut permission: Permission) -> Result<Put, Error> {
    (permission.vhost, permission.user) = (request.vhost().into(), request.segment("user").into());
    let permission = permission.compile()?;
    request.api.handle().call(|broker| broker.put_permission(&permission)).await?.map_err(Error::invalid)
}

pub(crate) async fn revoke(request: Request) -> Result<Done, Error> {
    request
        .change(|broker| broker.remove_permission(request.vhost(), request.segment("user")))
        .await
        .map(|()| Done)
}

pub(crate) async fn list_topics(request: Request) -> Result<List<TopicPermission>, Error> {
    let (vhost, is_wanted) = scope(&request)?;
    request.read(|broker| {
        broker.topic_permissions(vhost).filter(|it| is_wanted(&it.user)).map(Into::into).collect()
    })
}

pub(crate) async fn show_topics(request: Request) -> Result<List<TopicPermission>, Error> {
    Some(list_topics(request).await?).filter(|list| !list.0.is_empty()).ok_or_else(Error::not_found)
}

pub(crate) async fn grant_topics(request: Request, mut permission: TopicPermission) -> Result<Put, Error> {
    (permission.vhost, permission.user) = (request.vhost().into(), request.segment("user").into());
    let permission = permission.compile()?;
    request
        .api
        .handle()
        .call(|broker| broker.put_topic_permission(&permission))
        .await?
        .map_err(Error::invalid)
}

pub(crate) async fn revoke_topics(request: Request) -> Result<Done, Error> {
    let (vhost, user, exchange) = (request.vhost(), request.segment("user"), request.optional("exchange"));
    request.change(|broker| broker.remove_topic_permissions(vhost, user, exchange)).await.map(|()| Done)
}
