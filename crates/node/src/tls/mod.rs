//! The settings that TLS sessions start from, kept up to date with their files.

mod authorities;
mod files;
mod identity;
mod settings;
mod verifier;

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use leveret_config::Tls;
use leveret_replication::PeerTls;
use parking_lot::{Condvar, Mutex};
use rustls::{ClientConfig, ServerConfig};
use tracing::{info, warn};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use self::files::Files;
pub use self::files::TlsFileError;
pub(crate) use self::identity::{Naming, details};
use self::settings::Settings;
use crate::Error;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// How often a reload has been asked for. That is by a signal, and so concerns the whole process.
static RELOAD_REQUESTS: Mutex<u64> = Mutex::new(0);
static RELOAD_WAKEUP: Condvar = Condvar::new();

/// Reloads all certificates at once, whether or not their files have changed.
pub fn reload_certificates() {
    *RELOAD_REQUESTS.lock() += 1;
    RELOAD_WAKEUP.notify_all();
}

#[derive(Debug)]
pub struct Certificates {
    current: Mutex<Settings>,
}

impl Certificates {
    /// Reads the files, and goes on watching them for as long as the result is kept.
    pub fn load(tls: &Tls) -> Result<Arc<Self>, Error> {
        let requests = *RELOAD_REQUESTS.lock();
        let files = Files::read(tls)?;
        let certificates = Arc::new(Self { current: Mutex::new(settings::build(tls, &files)?) });
        let (watched, tls) = (Arc::downgrade(&certificates), tls.clone());
        // A thread of its own, since a file on a network may take any time to read.
        let watcher = thread::Builder::new().name("certificates".into());
        watcher
            .spawn(move || watch(&watched, &tls, files, requests))
            .map_err(Error::system("start a thread"))?;
        Ok(certificates)
    }

    /// Names the first file with a certificate that expires before `horizon`.
    pub fn check_valid_until(tls: &Tls, horizon: SystemTime) -> Result<(), TlsFileError> {
        let files = Files::read(tls)?;
        for file in [&files.chain].into_iter().chain(&files.authorities) {
            for encoded in file.certificates()? {
                let certificate = Certificate::from_der(&encoded).map_err(|cause| file.fault(cause))?;
                let certificate = certificate.tbs_certificate();
                let (subject, end) = (certificate.subject(), certificate.validity().not_after);
                if SystemTime::UNIX_EPOCH + end.to_unix_duration() < horizon {
                    return Err(
                        file.fault(format_args!("the certificate of {subject} is valid only until {end}"))
                    );
                }
            }
        }
        Ok(())
    }

    /// The settings for one new TLS session, which keeps them to its end.
    pub fn current(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.current.lock().server)
    }
}

impl PeerTls for Certificates {
    fn server(&self) -> Arc<ServerConfig> {
        self.current()
    }

    fn client(&self) -> Arc<ClientConfig> {
        Arc::clone(&self.current.lock().client)
    }
}

/// Contents are compared, not times: a swapped link or a restored file may be no newer than the last.
fn watch(watched: &Weak<Certificates>, tls: &Tls, files: Files, mut answered: u64) {
    let mut seen = Ok(files);
    loop {
        let mut requests = RELOAD_REQUESTS.lock();
        RELOAD_WAKEUP.wait_while_for(&mut requests, |requests| *requests == answered, RELOAD_INTERVAL);
        let is_requested = std::mem::replace(&mut answered, *requests) != *requests;
        drop(requests);
        let Some(certificates) = watched.upgrade() else { return };
        let found = Files::read(tls);
        if found == seen && !is_requested {
            continue;
        }
        seen = found;
        match seen.as_ref().map_err(Clone::clone).and_then(|files| settings::build(tls, files)) {
            Ok(settings) => {
                *certificates.current.lock() = settings;
                info!(path = %tls.certificate_file.display(), "TLS certificates reloaded");
            }
            Err(error) => warn!(%error, "TLS certificates not reloaded; the earlier ones stay in use"),
        }
    }
}

/// Why a session failed, for the log.
pub fn explain_tls_failure(error: &rustls::Error) -> String {
    use rustls::{CertificateError, Error, InvalidMessage};
    let cause = match error {
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => "the client does not speak TLS",
        Error::NoCertificatesPresented => "the client showed no certificate",
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "the client's certificate is not from a trusted authority"
        }
        Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure) => {
            "the client's chain has more intermediate certificates than `depth` allows"
        }
        other => return format!("TLS failed: {other}"),
    };
    format!("TLS failed: {cause}")
}
