//! Leveret's HTTP interface: RabbitMQ's management API. It holds no broker rule.

mod api;
mod caller;
mod error;

use std::io;

use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;

pub use api::Api;
pub use caller::{Caller, Peer};
pub use error::Error;

/// The port opens only once recovery is done, so any answer means that the broker is ready.
pub async fn serve(listener: std::net::TcpListener) -> io::Result<()> {
    let ready = get(async || Json(json!({"status": "ok"})));
    let routes = Router::new().route("/api/health/checks/ready-to-serve-clients", ready);
    axum::serve(TcpListener::from_std(listener)?, routes).await
}
