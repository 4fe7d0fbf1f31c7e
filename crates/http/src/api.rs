//! What all requests share, and the router that serves them.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use leveret_server::Handle;
use serde_json::{Value, json};

use crate::Error;

#[derive(Clone)]
pub struct Api {
    handle: Handle,
}

impl Api {
    /// Must be called within a Tokio runtime.
    pub fn new(handle: Handle) -> Self {
        Self { handle }
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Whoever serves it gives each request a [`crate::Peer`] as an extension.
    pub fn router(&self) -> Router {
        Router::new()
            .route("/api/health/checks/ready-to-serve-clients", get(ready))
            .fallback(async || Error::not_found())
            .with_state(self.clone())
    }
}

async fn ready(State(api): State<Api>) -> Result<Json<Value>, Error> {
    Ok(Json(api.handle.read(|_| json!({"status": "ok"}))?))
}
