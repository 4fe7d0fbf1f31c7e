//! One row of the route table: what it is, who may call it, and the way from a request to its answer.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::header::ETAG;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use leveret_model::{Authorization, Preconditions, Version, Versioned};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use tracing::info;

use crate::body::Payload;
use crate::caller::{Role, refuse_other_sites};
use crate::leader::{Proxied, Routed, ServedBy};
use crate::query::{Parameter, Query};
use crate::reply::{Outcome, Reply};
use crate::request::Request;
use crate::table::SHORT_STRING_BYTES;
use crate::{Api, Caller, Error, cors, json, preconditions};

type Pending<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;
type Render = Box<dyn FnOnce(&Query) -> Result<Response, Error> + Send>;
type DescribeBody = fn(&mut SchemaGenerator) -> Schema;

/// A request's body: what has been read of it, and what its handler is to read.
#[derive(Default)]
struct Received {
    bytes: Bytes,
    unread: Body,
}

/// A handler's types are its part of the OpenAPI document.
pub(crate) struct Handler {
    run: Box<dyn Fn(Request, Received) -> Pending<Render> + Send + Sync>,
    pub body: Option<(Payload, DescribeBody)>,
    pub parameters: Vec<Parameter>,
    pub outcomes: fn(&mut SchemaGenerator) -> Vec<Outcome>,
}

impl Handler {
    fn new<R: Reply>(run: impl Fn(Request, Received) -> Pending<R> + Send + Sync + 'static) -> Self {
        let run = Box::new(move |request, received| -> Pending<Render> {
            let reply = run(request, received);
            Box::pin(async {
                let reply = reply.await?;
                Ok(Box::new(|query: &Query| reply.render(query)) as Render)
            })
        });
        Self { run, body: None, parameters: R::PARAMETERS.into(), outcomes: R::outcomes }
    }

    pub fn plain<R: Reply, F>(handle: fn(Request) -> F) -> Self
    where
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        Self::new(move |request, _| Box::pin(handle(request)))
    }

    pub fn reading<B, R: Reply, F>(payload: Payload, handle: fn(Request, B) -> F) -> Self
    where
        B: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let run = move |request, Received { bytes, .. }| -> Pending<R> {
            Box::pin(async move { handle(request, run_blocking(move || json::parse(&bytes)).await?).await })
        };
        Self { body: Some((payload, SchemaGenerator::subschema_for::<B>)), ..Self::new(run) }
    }

    pub fn reading_list<R: Reply, F>(handle: fn(Request, Bytes) -> F) -> Self
    where
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let body = Some((Payload::List, SchemaGenerator::subschema_for::<String> as DescribeBody));
        Self { body, ..Self::new(move |request, received| Box::pin(handle(request, received.bytes))) }
    }

    pub fn reading_cbor<R: Reply, F>(handle: fn(Request, Bytes) -> F) -> Self
    where
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let body = Some((Payload::Cbor, SchemaGenerator::subschema_for::<String> as DescribeBody));
        Self { body, ..Self::reading_list(handle) }
    }

    pub fn reading_lines<R: Reply, F>(handle: fn(Request, Body) -> F) -> Self
    where
        F: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let body = Some((Payload::Lines, SchemaGenerator::subschema_for::<String> as DescribeBody));
        Self { body, ..Self::new(move |request, received| Box::pin(handle(request, received.unread))) }
    }
}

/// Runs `work` on a thread for blocking work, so that a large request or answer does not delay other
/// requests.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    // One type of task for all callers, as Tokio's code is compiled anew for each.
    let work: Box<dyn FnOnce() -> Result<Box<dyn Any + Send>, Error> + Send> =
        Box::new(|| Ok(Box::new(work()?)));
    let done = tokio::task::spawn_blocking(work).await.map_err(|_| leveret_node::Stopped)??;
    Ok(*done.downcast().expect("it is what `work` returned"))
}

pub(crate) struct Route {
    pub method: Method,
    /// Below `/api`.
    pub path: &'static str,
    /// `None` needs no login.
    pub role: Option<Role>,
    pub summary: &'static str,
    pub handler: Handler,
    /// The error responses that only this route has.
    pub refusals: Vec<(StatusCode, &'static str)>,
    pub needs_running_broker: bool,
    pub served_by: ServedBy,
    pub is_logged: bool,
    /// The object whose version a read gives as its `ETag`, and a change may require.
    pub versioned: Option<fn(&Request) -> Versioned>,
}

impl Route {
    pub fn taking(mut self, parameters: &[Parameter]) -> Self {
        self.handler.parameters.extend(parameters);
        self
    }

    pub fn refusing(mut self, status: StatusCode, meaning: &'static str) -> Self {
        self.refusals.push((status, meaning));
        self
    }

    pub fn versioned(self, object: fn(&Request) -> Versioned) -> Self {
        Self { versioned: Some(object), ..self }
    }

    /// For a change that can cost messages.
    pub fn limited(self) -> Self {
        self.taking(&[preconditions::MAX_MESSAGES])
    }

    pub fn also_when_stopped(self) -> Self {
        Self { needs_running_broker: false, ..self }
    }

    pub fn served_by(self, served_by: ServedBy) -> Self {
        Self { served_by, ..self }
    }

    /// Leaves the route out of the log of changes: for a publish, and for a POST that changes nothing in the
    /// broker.
    pub fn unlogged(self) -> Self {
        Self { is_logged: false, ..self }
    }

    pub async fn serve(
        self: Arc<Self>,
        api: Api,
        request: axum::extract::Request,
    ) -> Result<Response, Error> {
        if self.needs_running_broker && !api.handle().is_started() {
            return Err(leveret_node::Stopped.into());
        }
        if matches!(self.served_by, ServedBy::Leader | ServedBy::LeaderUnlessDrained) {
            api.handle().await_definitions().await.map_err(Error::unavailable)?;
        }
        let is_clustered = api.handle().cluster().is_some();
        match self.served_by.route_request(api.handle(), request).await? {
            Routed::Answered(response) => Ok(response),
            Routed::Local(request) => match self.answer(api, request).await {
                Err(error) if is_clustered && error.is_stopped() => Err(Error::leader_changed()),
                answer => answer,
            },
        }
    }

    /// No body but that of a login is read before its sender has logged in.
    async fn answer(&self, api: Api, request: axum::extract::Request) -> Result<Response, Error> {
        let (mut parts, body) = request.into_parts();
        if cors::allowed_origin(&api.handle().config().cors, &parts.headers).is_none() {
            refuse_other_sites(&parts)?;
        }
        let mut caller = Caller::nobody();
        if let Some(role) = self.role {
            caller = Caller::from_request_parts(&mut parts, &api).await?;
            caller.require(role)?;
        }
        let logged_in = Instant::now();
        let segments =
            RawPathParams::from_request_parts(&mut parts, &api).await.map_err(Error::bad_request)?;
        let overlong =
            |(name, value): &(&str, &str)| value.len() > SHORT_STRING_BYTES && *name != "properties_key";
        if let Some((name, _)) = segments.iter().find(overlong) {
            return Err(Error::bad_request(format_args!("{name} is longer than {SHORT_STRING_BYTES} bytes")));
        }
        let query = Query::parse(parts.uri.query().unwrap_or_default());
        let mut received = match self.handler.body {
            Some((Payload::Lines, _)) => Received { unread: body, ..Received::default() },
            Some((payload, _)) => Received {
                bytes: payload.read(body, &parts.headers, api.handle().config()).await?,
                ..Received::default()
            },
            None => Received::default(),
        };
        // A client can hold its body back for minutes, to outlast its account.
        if let Some(role) = self.role.filter(|_| self.handler.body.is_some()) {
            caller = caller.checked_again(&api, &mut parts, logged_in).await?;
            caller.require(role)?;
        }
        let is_streamed = matches!(self.handler.body, Some((Payload::Lines, _)));
        // A check that lacks a backend's answer refuses or leaves something out, so the handler runs again with the
        // answer. A change that has succeeded is never repeated.
        let (render, version) = loop {
            let attempt =
                Received { bytes: received.bytes.clone(), unread: std::mem::take(&mut received.unread) };
            let outcome = self.run(&api, &caller, &mut parts, &query, attempt).await;
            let may_repeat = !is_streamed && (self.method.is_safe() || outcome.is_err());
            if may_repeat && caller.answer_questions(&api).await {
                continue;
            }
            // A list would look as if it were complete.
            if may_repeat && caller.authorization().is_some_and(Authorization::has_failed_checks) {
                return Err(Error::auth_backend_unavailable());
            }
            break outcome?;
        };
        let user = caller.name();
        if self.is_logged && !self.method.is_safe() {
            info!(user, method = %self.method, path = parts.uri.path(), "change made over HTTP");
        }
        let mut response = run_blocking(move || render(&query)).await?;
        response.headers_mut().extend(version.map(|version| (ETAG, preconditions::entity_tag(version))));
        Ok(response)
    }

    /// Runs the handler. Also gives the version of the object that a read is about.
    async fn run(
        &self,
        api: &Api,
        caller: &Caller,
        parts: &mut Parts,
        query: &Query,
        received: Received,
    ) -> Result<(Render, Option<Version>), Error> {
        let mut request = Request {
            api: api.clone(),
            caller: caller.clone(),
            peer: parts.extensions.get().copied(),
            is_proxied: parts.extensions.get::<Proxied>().is_some(),
            query: query.clone(),
            headers: parts.headers.clone(),
            segments: RawPathParams::from_request_parts(parts, api).await.map_err(Error::bad_request)?,
            preconditions: Preconditions::default(),
        };
        let (object, mut version) = (self.versioned.map(|object| object(&request)), None);
        if !self.method.is_safe() {
            request.preconditions =
                preconditions::parse(&request.headers, query, object, &self.handler.parameters)?;
        } else if let Some(object) = object {
            // Before the values are read: a change in between then makes the tag too old, and never too new.
            version = request.read(|engine| engine.catalog().version(&object))?;
        }
        Ok(((self.handler.run)(request, received).await?, version))
    }
}
