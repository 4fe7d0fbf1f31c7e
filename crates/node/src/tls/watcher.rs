//! Keeps a listener's settings up to date with its files and its revocation lists.

use std::sync::Weak;
use std::time::Duration;

use leveret_config::Tls;
use leveret_tls::FileError;
use parking_lot::{Condvar, Mutex};
use tracing::{info, warn};

use super::Certificates;
use super::files::Files;
use super::revocation::RevocationLists;
use super::settings::{self, Settings};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// How often a reload has been asked for. That is by a signal, and so concerns the whole process.
static RELOAD_REQUESTS: Mutex<u64> = Mutex::new(0);
static RELOAD_WAKEUP: Condvar = Condvar::new();

/// Reloads all certificates at once, whether or not their files have changed.
pub fn reload_certificates() {
    *RELOAD_REQUESTS.lock() += 1;
    RELOAD_WAKEUP.notify_all();
}

pub(super) struct Watcher {
    tls: Tls,
    in_use: Files,
    /// Contents are compared, not times: a swapped link or a restored file may be no newer than the last.
    seen: Result<Files, FileError>,
    lists: Option<RevocationLists>,
    answered_requests: u64,
}

impl Watcher {
    pub fn load(tls: &Tls) -> Result<(Self, Settings), FileError> {
        let answered_requests = *RELOAD_REQUESTS.lock();
        let files = Files::read(tls)?;
        let lists = tls.revocation.as_ref().map(|it| RevocationLists::load(it, &files)).transpose()?;
        let settings = settings::build(tls, &files, lists.as_ref())?;
        Ok((
            Self { tls: tls.clone(), in_use: files.clone(), seen: Ok(files), lists, answered_requests },
            settings,
        ))
    }

    pub fn run(mut self, watched: &Weak<Certificates>) {
        loop {
            let mut requests = RELOAD_REQUESTS.lock();
            let answered = self.answered_requests;
            RELOAD_WAKEUP.wait_while_for(&mut requests, |requests| *requests == answered, RELOAD_INTERVAL);
            self.answered_requests = *requests;
            drop(requests);
            let Some(certificates) = watched.upgrade() else { return };
            let found = Files::read(&self.tls);
            if found != self.seen || self.answered_requests != answered {
                self.seen = found;
                self.reload_files(&certificates);
            }
            self.reload_lists(&certificates);
        }
    }

    fn reload_files(&mut self, certificates: &Certificates) {
        let build = |files| Ok((settings::build(&self.tls, &files, self.lists.as_ref())?, files));
        match self.seen.clone().and_then(build) {
            Ok((settings, files)) => {
                *certificates.current.lock() = settings;
                self.in_use = files;
                info!(path = %self.tls.certificate_file.display(), "TLS certificates reloaded");
            }
            Err(error) => warn!(%error, "TLS certificates not reloaded; the earlier ones stay in use"),
        }
    }

    /// With the files that are in use, so that a bad certificate file cannot hold back a revocation.
    fn reload_lists(&mut self, certificates: &Certificates) {
        let changed = self.lists.as_mut().map(|lists| lists.refresh(&self.in_use)).unwrap_or_default();
        if changed.is_empty() {
            return;
        }
        match settings::build(&self.tls, &self.in_use, self.lists.as_ref()) {
            Ok(settings) => {
                *certificates.current.lock() = settings;
                info!(from = %changed.join(", "), "revocation lists reloaded");
            }
            Err(error) => warn!(%error, "revocation lists not reloaded; the earlier ones stay in use"),
        }
    }
}
