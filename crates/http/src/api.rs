//! What all requests share, and the router that serves them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{from_fn_with_state, map_request_with_state, map_response_with_state};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use leveret_connectors::Attempts;
use leveret_engine::{Engine, Overview};
use leveret_links::Links;
use leveret_node::{Handle, Stopped};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;

use crate::handlers::ledger;
use crate::rates::{self, History};
use crate::sign_on::SignOnClients;
use crate::{Error, console, cors, proxy, routes, sign_on_pages};

/// How many objects are read while traffic waits.
pub(crate) const SLICE: usize = 128;

#[derive(Clone)]
pub struct Api {
    handle: Handle,
    history: Arc<Mutex<History>>,
    /// Held for the whole of a start or a stop.
    pub(crate) transition: Arc<tokio::sync::Mutex<()>>,
    /// Held while an overview is added up.
    overview_turn: Arc<tokio::sync::Mutex<()>>,
    pub(crate) ledger_scans: Arc<Semaphore>,
    pub(crate) webhook_attempts: Arc<Attempts>,
    links: Links,
    pub(crate) sign_on: Arc<SignOnClients>,
}

impl Api {
    /// Starts the sampling of rates, on the Tokio runtime within which it must be called.
    pub fn new(handle: Handle, webhook_attempts: Arc<Attempts>, links: Links) -> Result<Self, Error> {
        let ledger_scans = Arc::new(Semaphore::new(ledger::SCANS_AT_ONCE));
        let api = Self {
            sign_on: SignOnClients::new(handle.config()).map_err(Error::unavailable)?.into(),
            handle,
            history: Arc::default(),
            transition: Arc::default(),
            overview_turn: Arc::default(),
            ledger_scans,
            webhook_attempts,
            links,
        };
        tokio::spawn(rates::sample(api.clone()));
        Ok(api)
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub fn links(&self) -> &Links {
        &self.links
    }

    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    /// Whoever serves it gives each request a [`crate::Peer`] as an extension.
    pub fn router(&self) -> Router {
        let mut router = console::router().merge(sign_on_pages::router());
        for route in routes::all().into_iter().map(Arc::new) {
            let path = format!("/api{}", route.path);
            let method =
                MethodFilter::try_from(route.method.clone()).expect("the table has only usual methods");
            let serve = on(method, move |State(api): State<Api>, request: Request| route.serve(api, request));
            // Several client libraries end a path with a slash.
            router = router.route(&format!("{path}/"), serve.clone()).route(&path, serve);
        }
        let wrong_method = "this route does not take that method";
        router
            .fallback(async || Error::not_found())
            .method_not_allowed_fallback(async move || {
                Error::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", wrong_method)
            })
            .layer(map_request_with_state(self.clone(), proxy::remove_privilege))
            .layer(from_fn_with_state(self.clone(), cors::answer))
            .layer(map_response_with_state(self.clone(), add_headers))
            .with_state(self.clone())
    }

    /// Adds up the queues a slice at a time, so that messages flow in between.
    pub(crate) async fn overview(&self) -> Result<Overview, Stopped> {
        let _turn = self.overview_turn.lock().await;
        let mut scan = self.handle.read(|engine| engine.status().begin_overview())?;
        while !self.handle.read(|engine| engine.status().continue_overview(&mut scan))? {
            tokio::task::yield_now().await;
        }
        Ok(scan.finish())
    }

    /// Looks objects up a slice at a time, so that messages flow in between.
    pub(crate) async fn gather<Id: Copy, Found: IntoIterator>(
        &self,
        ids: impl FnOnce(&Engine) -> Vec<Id>,
        look_up: impl Fn(&Engine, Id) -> Found,
    ) -> Result<Vec<Found::Item>, Stopped> {
        let mut found = Vec::new();
        self.visit(ids, look_up, |item| found.push(item)).await.map(|()| found)
    }

    /// As `gather`, but keeps nothing. `take` runs outside the lock.
    pub(crate) async fn visit<Id: Copy, Found: IntoIterator>(
        &self,
        ids: impl FnOnce(&Engine) -> Vec<Id>,
        look_up: impl Fn(&Engine, Id) -> Found,
        mut take: impl FnMut(Found::Item),
    ) -> Result<(), Stopped> {
        for slice in self.handle.read(ids)?.chunks(SLICE) {
            let part: Vec<_> =
                self.handle.read(|engine| slice.iter().flat_map(|&id| look_up(engine, id)).collect())?;
            part.into_iter().for_each(&mut take);
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

async fn add_headers(State(api): State<Api>, mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(leveret_console::SECURITY_POLICY));
    for (name, value) in &api.handle.config().http_headers {
        headers.insert(*name, value.parse().expect("the configuration allows only printable ASCII"));
    }
    response
}
