//! Keeping one courier for each webhook, and waking them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use leveret_engine::{Broker, Parameter};
use leveret_node::{Handle, Stopped};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::courier::Courier;
use crate::{Attempts, COMPONENT, Settings};

/// For what the core does not announce: a queue that appears, an import, a start.
const TICK: Duration = Duration::from_secs(1);

/// A parameter. With another value it is another webhook.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Webhook {
    pub vhost: String,
    pub name: String,
    value: String,
}

impl Webhook {
    fn all(broker: &Broker) -> BTreeSet<Self> {
        let copy = |it: &Parameter| Self {
            vhost: it.vhost.to_string(),
            name: it.name.clone(),
            value: it.value.clone(),
        };
        broker.parameters(None).filter(|it| it.component == COMPONENT).map(copy).collect()
    }

    pub fn is_set_in(&self, broker: &Broker) -> bool {
        let mut parameters = broker.parameters(Some(&self.vhost));
        parameters.any(|it| it.component == COMPONENT && it.name == self.name && it.value == self.value)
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
    let calls = watch::Sender::new(());
    // One whose value is invalid has no courier.
    let mut couriers = BTreeMap::<Webhook, Option<JoinHandle<()>>>::new();
    loop {
        if let Ok(webhooks) = handle.read(Webhook::all) {
            couriers.retain(|webhook, courier| match courier {
                Some(courier) => !courier.is_finished(),
                None => webhooks.contains(webhook),
            });
            for webhook in webhooks {
                couriers.entry(webhook).or_insert_with_key(|webhook| {
                    let courier = Courier::new(webhook.clone(), webhook.settings()?, attempts.clone());
                    Some(tokio::spawn(courier.run(handle.clone(), calls.subscribe())))
                });
            }
            calls.send_replace(());
        }
        if let Ok(Err(Stopped)) = timeout(TICK, handle.loan_call()).await {
            sleep(TICK).await;
        }
    }
}
