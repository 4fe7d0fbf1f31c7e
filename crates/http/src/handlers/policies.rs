//! Policies, and with `IS_OPERATORS` operator policies.

use axum::http::StatusCode;
use leveret_model::{Command, PolicyKind, Put};

use crate::definitions::settings::{OPERATOR_POLICIES_LOCKED, Policy};
use crate::query::Parameter;
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::{Error, Role};

pub(crate) const FORCE: Parameter = Parameter::flag(
    "force",
    "Even if a policy takes away a dead-letter exchange, an alternate exchange or a queue's overflow.",
);

pub(super) fn kind(is_operators: bool) -> PolicyKind {
    if is_operators { PolicyKind::Operator } else { PolicyKind::Ordinary }
}

pub(crate) async fn list<const IS_OPERATORS: bool>(request: Request) -> Result<List<Policy>, Error> {
    let (vhost, name) = (request.visible_vhost()?, request.optional("policy").map(str::as_bytes));
    request.read(|engine| {
        let named = engine
            .catalog()
            .policies(kind(IS_OPERATORS), vhost)
            .filter(|it| name.is_none_or(|name| *it.name == *name));
        named.filter(|it| request.caller.sees(engine, &it.vhost)).map(Policy::from).collect()
    })
}

pub(crate) async fn show<const IS_OPERATORS: bool>(request: Request) -> Result<One<Policy>, Error> {
    list::<IS_OPERATORS>(request).await?.into_one()
}

/// The policy in the body, at the place that the path names.
pub(super) fn addressed(
    request: &Request,
    mut policy: Policy,
    kind: PolicyKind,
) -> Result<leveret_model::Policy, Error> {
    request.reached_vhost(Role::Administrator)?;
    (policy.vhost, policy.name) = (request.vhost().into(), request.segment("policy").into());
    policy.compile(kind)
}

pub(super) fn refuse_if_locked(request: &Request, is_operators: bool) -> Result<(), Error> {
    if is_operators && is_locked_out(request) {
        return Err(Error::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "method_not_allowed",
            OPERATOR_POLICIES_LOCKED,
        ));
    }
    Ok(())
}

pub(super) fn is_locked_out(request: &Request) -> bool {
    request.api.handle().config().locks_operator_policies && request.caller.user().is_some()
}

pub(crate) async fn put<const IS_OPERATORS: bool>(request: Request, policy: Policy) -> Result<Put, Error> {
    refuse_if_locked(&request, IS_OPERATORS)?;
    let policy = addressed(&request, policy, kind(IS_OPERATORS))?;
    store(&request, policy).await
}

pub(super) async fn store(request: &Request, policy: leveret_model::Policy) -> Result<Put, Error> {
    request.change(Command::PutPolicy { policy, is_forced: request.query.flag(FORCE)? }).await
}

pub(crate) async fn delete<const IS_OPERATORS: bool>(request: Request) -> Result<Done, Error> {
    refuse_if_locked(&request, IS_OPERATORS)?;
    request.reached_vhost(Role::Administrator)?;
    let (vhost, name) = (request.vhost().into(), request.segment("policy").into());
    request.change(Command::DeletePolicy { kind: kind(IS_OPERATORS), vhost, name }).await.map(|()| Done)
}
