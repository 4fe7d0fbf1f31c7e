//! The calls to Leveret's management API.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_ctl::{Client, Method, Route};
use leveret_model::MigrationStep;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Error;
use crate::rabbitmq::management::{QueueName, call};

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Migrations {
    /// Every message that is held back now has a sequence number up to this one.
    pub sequence: u64,
    pub has_alarm: bool,
    pub max_message_size: u64,
    pub queues: Vec<QueueMigration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct QueueMigration {
    pub vhost: String,
    pub queue: String,
    pub source: String,
    pub is_finished: bool,
    pub batch: u64,
    pub moved: u64,
    pub possible_duplicates: u64,
    pub held: u64,
    pub messages: u64,
    pub consumers: u64,
    pub room: Option<u64>,
    pub room_bytes: Option<u64>,
    /// This and `descriptions` are only in the answer for one queue.
    #[serde(default)]
    position: String,
    #[serde(default)]
    pub descriptions: Vec<String>,
}

impl QueueMigration {
    pub fn name(&self) -> QueueName {
        QueueName { vhost: self.vhost.clone(), name: self.queue.clone() }
    }

    pub fn position(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&self.position).ok()
    }
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct ImportOutcome {
    pub skipped: Vec<String>,
    pub remarks: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Import {
    DryRun,
    Apply,
}

pub(crate) struct Leveret(pub Arc<Client>);

fn route_of(queue: &QueueName) -> Route {
    Route::new(["migration", &queue.vhost, &queue.name])
}

impl Leveret {
    pub async fn get<T: DeserializeOwned>(&self, route: Route) -> Result<T, Error> {
        call(&self.0, Method::GET, route, Vec::new()).await.map_err(Error::Leveret)
    }

    pub async fn migrations(&self) -> Result<Migrations, Error> {
        self.get(Route::new(["migration"])).await.map_err(|error| match error.status() {
            Some(404) => {
                Error::Refused(format!("the broker at {} is not a Leveret that can migrate", self.0.place()))
            }
            _ => error,
        })
    }

    /// Lists only the queues for which messages are held back.
    pub async fn held(&self) -> Result<Migrations, Error> {
        self.get(Route::new(["migration"]).query("held", "true")).await
    }

    pub async fn migration(&self, queue: &QueueName) -> Result<QueueMigration, Error> {
        self.get(route_of(queue)).await
    }

    /// Returns once the step is durable.
    pub async fn take(&self, queue: &QueueName, step: &MigrationStep) -> Result<QueueMigration, Error> {
        let body = minicbor::to_vec(step).expect("a vector takes any number of bytes");
        call(&self.0, Method::POST, route_of(queue), body).await.map_err(Error::Leveret)
    }

    /// Returns false if the queue has no room yet for all that is held back. Its migration then goes on.
    pub async fn finish(&self, queue: &QueueName) -> Result<bool, Error> {
        match call(&self.0, Method::DELETE, route_of(queue), Vec::new()).await.map_err(Error::Leveret) {
            Err(error) if error.is_full() => Ok(false),
            // A queue that has been deleted holds nothing back.
            Err(error) if error.status() == Some(404) => Ok(true),
            outcome => outcome.map(|()| true),
        }
    }

    pub async fn import(&self, document: &Value, how: Import) -> Result<ImportOutcome, Error> {
        let is_dry_run = (how == Import::DryRun).to_string();
        let route = Route::new(["definitions"]).query("remarks", "true").query("dry_run", &is_dry_run);
        let outcome = call::<Option<_>>(&self.0, Method::POST, route, document.to_string().into()).await;
        outcome.map(Option::unwrap_or_default).map_err(Error::Leveret)
    }
}
