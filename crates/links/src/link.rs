//! One link, from its start to its end, through every loss of its source.

use leveret_client::Uri;
use leveret_model::Name;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::forwarder::{Forwarder, Interruption, Progress};
use crate::peer::{Failure, Peer, unique_name};
use crate::registry::{Registration, Signal};
use crate::route::{End, LinkSettings, Route};
use crate::source::Source;
use crate::{State, stored_offset};

pub(crate) struct Link<'a, R> {
    pub registration: &'a Registration,
    pub settings: &'a LinkSettings,
    pub route: &'a R,
    /// Of this broker.
    pub cluster_id: &'a str,
    /// While it is false, the link finishes what it holds and takes no more. Without one, it always consumes.
    pub has_demand: Option<watch::Receiver<bool>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It is no longer defined as it was, or the broker stops.
    Stopped,
    /// It has moved as many messages as it was to.
    Finished,
}

impl<R: Route> Link<'_, R> {
    pub async fn run(&self) -> Ending {
        let LinkSettings { source_uris, destination_uris, end, .. } = self.settings;
        let remaining = if let End::After(count) = *end { Some(count) } else { None };
        let (next_offset, prefetch) = (stored_offset::load(self).await, self.settings.prefetch);
        let mut progress = Progress { remaining, next_offset, prefetch };
        self.registration.update(|status| {
            (status.source_uri, status.destination_uri) =
                (source_uris[0].to_string(), destination_uris[0].to_string());
        });
        loop {
            let opened = tokio::select! {
                biased;
                signal = self.registration.signal() => Err(Interruption::Signal(signal)),
                source = Source::open(self, progress.next_offset) => source.map_err(Interruption::Failed),
            };
            let interruption = match opened {
                Ok(source) => {
                    if *end == End::AfterQueueLength {
                        progress.remaining = source.backlog;
                    }
                    Forwarder::new(self, source, &mut progress).run().await
                }
                Err(interruption) => interruption,
            };
            self.registration
                .update(|status| (status.pending, status.unroutable, status.backlog) = (0, 0, None));
            match interruption {
                Interruption::Finished => return Ending::Finished,
                Interruption::Signal(Signal::Stop) => return Ending::Stopped,
                Interruption::Signal(Signal::Restart) | Interruption::HeldTooLong => {}
                Interruption::Failed(failure) => {
                    self.registration.set_state(State::Terminated, Some(&failure.to_string()));
                    tokio::select! {
                        signal = self.registration.signal() => if signal == Signal::Stop { return Ending::Stopped },
                        () = self.await_reconnect() => {}
                    }
                }
            }
        }
    }

    pub async fn await_reconnect(&self) {
        match self.settings.reconnect_delay {
            Some(delay) => sleep(delay).await,
            None => std::future::pending().await,
        }
    }

    pub async fn connect(&self, uris: &[Uri], end: &'static str) -> Result<Peer, Failure> {
        Peer::open(self.registration.links.handle(), uris, &self.settings.connection_name, end).await
    }

    pub fn unique_name(&self, part: &str) -> Name {
        unique_name(self.cluster_id, &self.registration.name, part).as_str().into()
    }
}
