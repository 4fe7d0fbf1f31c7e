//! Keeping one worker for each webhook.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use leveret_model::Parameter;
use leveret_node::{Handle, Stopped};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::warn;

use crate::worker::Worker;
use crate::{Attempts, COMPONENT, Settings};

/// How often a node without an engine is checked for one.
const START_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A parameter. With another value it is another webhook.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Webhook {
    pub vhost: String,
    pub name: String,
    value: String,
}

impl Webhook {
    fn all(handle: &Handle) -> Result<BTreeSet<Self>, Stopped> {
        let copy = |it: &Parameter| Self {
            vhost: it.vhost.to_string(),
            name: it.name.clone(),
            value: it.value.clone(),
        };
        handle.read(|engine| {
            engine.catalog().parameters(None).filter(|it| it.component == COMPONENT).map(copy).collect()
        })
    }

    pub fn is_set(&self, handle: &Handle) -> Result<bool, Stopped> {
        let is_same =
            |it: &Parameter| it.component == COMPONENT && it.name == self.name && it.value == self.value;
        handle.read(|engine| engine.catalog().parameters(Some(&self.vhost)).any(is_same))
    }

    fn settings(&self) -> Option<Settings> {
        let settings = Settings::parse(&serde_json::from_str(&self.value).unwrap_or_default());
        let (vhost, webhook) = (&self.vhost, &self.name);
        match settings.as_ref().map(Settings::check_secret) {
            Err(reason) => warn!(vhost, webhook, %reason, "webhook is ignored"),
            Ok(Err(reason)) => warn!(vhost, webhook, %reason, "webhook's signatures can be forged"),
            Ok(Ok(())) => {}
        }
        settings.ok()
    }
}

/// Runs for the life of the process, through every stop and start of the broker.
pub async fn supervise(handle: Handle, attempts: Arc<Attempts>) {
    let (changes, mut workers) = (watch::Sender::new(()), JoinSet::new());
    let (mut running, mut invalid) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let changed = handle.parameters_changed();
        let Ok(webhooks) = Webhook::all(&handle) else {
            sleep(START_CHECK_INTERVAL).await;
            continue;
        };
        invalid.retain(|webhook| webhooks.contains(webhook));
        for webhook in &(&webhooks - &running) - &invalid {
            if let Some(settings) = webhook.settings() {
                workers.spawn(
                    Worker::new(handle.clone(), webhook.clone(), settings, attempts.clone())
                        .run(changes.subscribe()),
                );
                running.insert(webhook);
            } else {
                invalid.insert(webhook);
            }
        }
        changes.send_replace(());
        tokio::select! {
            _ = changed => {}
            Some(Ok(ended)) = workers.join_next() => { running.remove(&ended); }
        }
    }
}
