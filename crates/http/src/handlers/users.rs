//! Users.

use std::collections::HashSet;

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_config::ChainEntry;
use leveret_model::{AuditEvent, Command, HashAlgorithm, Name, PasswordHash, Put};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definitions::accounts::User;
use crate::reply::{Done, List, One, Whole};
use crate::request::Request;
use crate::{Error, lenient};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Identity {
    /// Empty for the broker's owner on the local socket.
    name: String,
    tags: Vec<String>,
    is_internal_user: bool,
}

pub(crate) async fn whoami(Request { caller, .. }: Request) -> Result<Whole<Identity>, Error> {
    let name = caller.user().unwrap_or_default().into();
    Ok(Whole(Identity { name, tags: caller.tags().into(), is_internal_user: !caller.is_external() }))
}

pub(crate) async fn list(request: Request) -> Result<List<User>, Error> {
    request.read(|engine| engine.catalog().users().map(User::from).collect())
}

pub(crate) async fn without_permissions(request: Request) -> Result<List<User>, Error> {
    request.read(|engine| {
        let permitted: HashSet<_> =
            engine.catalog().permissions(None).map(|permission| &permission.user).collect();
        engine.catalog().users().filter(|user| !permitted.contains(&user.name)).map(User::from).collect()
    })
}

pub(crate) async fn show(request: Request) -> Result<One<User>, Error> {
    request.find(|engine| engine.catalog().user(request.segment("user")).map(User::from)).map(One)
}

fn hashing(request: &Request) -> Result<HashAlgorithm, Error> {
    request.read(|engine| engine.settings().password_hashing)
}

fn named(request: &Request, mut user: User) -> User {
    user.name = request.segment("user").into();
    user
}

/// As in RabbitMQ, only a new user gets the permissions in the body.
pub(crate) async fn put(request: Request, user: User) -> Result<Put, Error> {
    let user = named(&request, user);
    let (permissions, spec) = (user.permissions()?, user.replacement(hashing(&request)?)?);
    request.change(Command::PutUser(spec, permissions)).await
}

pub(crate) async fn add(request: Request, user: User) -> Result<Done, Error> {
    let spec = named(&request, user).replacement(hashing(&request)?)?;
    let exists =
        Error::new(StatusCode::CONFLICT, "conflict", format_args!("User \"{}\" already exists", spec.name));
    if request.change::<Put>(Command::AddUser(spec)).await? == Put::Created { Ok(Done) } else { Err(exists) }
}

pub(crate) async fn update(request: Request, user: User) -> Result<Done, Error> {
    let spec = named(&request, user).update(hashing(&request)?)?;
    request.change(Command::UpdateUser(spec)).await.map(|()| Done)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Attempt {
    #[serde(deserialize_with = "lenient::secret")]
    password: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Verdict {
    /// False also for a user who does not exist.
    valid: bool,
    /// What each auth backend has said, if none has taken the password.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

/// This is no login, and only an administrator may ask.
pub(crate) async fn check_password(request: Request, attempt: Attempt) -> Result<Whole<Verdict>, Error> {
    let (handle, password) = (request.api.handle(), attempt.password.unwrap_or_default());
    let refusal = handle.check_password(request.segment("user").as_bytes(), password.as_bytes()).await.err();
    let has_backends = handle.config().auth.chain != [ChainEntry::INTERNAL];
    Ok(Whole(Verdict {
        valid: refusal.is_none(),
        reason: refusal.filter(|_| has_backends).map(|it| it.causes),
    }))
}

pub(crate) async fn clear_auth_cache(request: Request) -> Result<Done, Error> {
    request.api.handle().clear_auth_cache();
    request.audit(AuditEvent::new("auth.cache.cleared", "auth_cache", b"")).await.map(|()| Done)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Hashed {
    /// As a user's `password_hash`.
    ok: String,
}

pub(crate) async fn hash_password(request: Request) -> Result<Whole<Hashed>, Error> {
    let salt = getrandom::u32().map_err(Error::unavailable)?.to_le_bytes();
    let hash = PasswordHash::new(hashing(&request)?, salt, request.segment("password").as_bytes());
    Ok(Whole(Hashed { ok: BASE64_STANDARD.encode(hash.salted) }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Acceptance {
    /// Without any, all users.
    #[serde(default)]
    users: Vec<String>,
}

/// Gives the users that had not been accepted before.
pub(crate) async fn accept(request: Request, acceptance: Acceptance) -> Result<Whole<Vec<String>>, Error> {
    let accepted: Vec<Name> = request.change(Command::AcceptUsers(acceptance.users)).await?;
    Ok(Whole(accepted.iter().map(ToString::to_string).collect()))
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    request.change::<()>(Command::DeleteUser(request.segment("user").into())).await?;
    Ok(Done)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Names {
    /// One that does not exist is passed over.
    users: Vec<String>,
}

pub(crate) async fn delete_many(request: Request, Names { users }: Names) -> Result<Done, Error> {
    request.change::<()>(Command::DeleteUsers(users)).await?;
    Ok(Done)
}
