//! Users.

use std::collections::HashSet;

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_engine::{Broker, HashAlgorithm, PasswordHash, Put};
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
    Ok(Whole(Identity { name, tags: caller.tags().into(), is_internal_user: true }))
}

pub(crate) async fn list(request: Request) -> Result<List<User>, Error> {
    request.read(|broker| broker.users().map(User::from).collect())
}

pub(crate) async fn without_permissions(request: Request) -> Result<List<User>, Error> {
    request.read(|broker| {
        let permitted: HashSet<_> = broker.permissions(None).map(|permission| &permission.user).collect();
        broker.users().filter(|user| !permitted.contains(&user.name)).map(User::from).collect()
    })
}

pub(crate) async fn show(request: Request) -> Result<One<User>, Error> {
    request.find(|broker| broker.user(request.segment("user")).map(User::from)).map(One)
}

fn hashing(request: &Request) -> Result<HashAlgorithm, Error> {
    request.read(|broker| broker.settings().password_hashing)
}

fn named(request: &Request, mut user: User) -> User {
    user.name = request.segment("user").into();
    user
}

/// As in RabbitMQ, only a new user gets the permissions in the body.
pub(crate) async fn put(request: Request, user: User) -> Result<Put, Error> {
    let user = named(&request, user);
    let (permissions, spec) = (user.permissions()?, user.replacement(hashing(&request)?)?);
    let put = |broker: &mut Broker| {
        let put = broker.put_user(&spec)?;
        if put == Put::Created {
            permissions.iter().try_for_each(|permission| broker.put_permission(permission).map(drop))?;
        }
        Ok(put)
    };
    request.change(put).await
}

pub(crate) async fn add(request: Request, user: User) -> Result<Done, Error> {
    let spec = named(&request, user).replacement(hashing(&request)?)?;
    let add =
        |broker: &mut Broker| broker.user(&spec.name).is_none().then(|| broker.put_user(&spec)).transpose();
    request.change(add).await?.map(|_| Done).ok_or_else(|| {
        Error::new(StatusCode::CONFLICT, "conflict", format_args!("User \"{}\" already exists", spec.name))
    })
}

pub(crate) async fn update(request: Request, user: User) -> Result<Done, Error> {
    let spec = named(&request, user).update(hashing(&request)?)?;
    request.change(|broker| broker.update_user(&spec)).await.map(|()| Done)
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
}

/// This is no login: an administrator can read the hash anyway.
pub(crate) async fn check_password(request: Request, attempt: Attempt) -> Result<Whole<Verdict>, Error> {
    let hash =
        request.read(|broker| broker.user(request.segment("user")).map(|user| user.password.clone()))?;
    let valid = hash.zip(attempt.password).is_some_and(|(hash, password)| hash.matches(password.as_bytes()));
    Ok(Whole(Verdict { valid }))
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
    let accepted = request.change(|broker| broker.accept_users(&acceptance.users)).await?;
    Ok(Whole(accepted.iter().map(ToString::to_string).collect()))
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    request.change(|broker| broker.remove_user(request.segment("user"))).await?;
    request.api.sessions.lock().end_all_of(request.segment("user"));
    Ok(Done)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Names {
    /// One that does not exist is passed over.
    users: Vec<String>,
}

pub(crate) async fn delete_many(request: Request, Names { users }: Names) -> Result<Done, Error> {
    let remove = |broker: &mut Broker, name| {
        if broker.user(name).is_some() { broker.remove_user(name) } else { Ok(()) }
    };
    request.change(|broker| users.iter().try_for_each(|name| remove(broker, name))).await?;
    users.iter().for_each(|name| request.api.sessions.lock().end_all_of(name));
    Ok(Done)
}
