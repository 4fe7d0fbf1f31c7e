//! The settings that TLS sessions start from, kept up to date with their files.

mod authorities;
mod files;
mod identity;
mod revocation;
mod served;
mod settings;
mod verifier;
mod watcher;

use std::sync::Arc;
use std::thread;

use leveret_config::Tls;
use leveret_replication::PeerTls;
use parking_lot::Mutex;
use rustls::{ClientConfig, ServerConfig};

pub(crate) use self::identity::{Naming, details};
pub use self::served::{Served, ServedCertificate};
use self::settings::Settings;
use self::watcher::Watcher;
pub use self::watcher::reload_certificates;
use crate::Error;

#[derive(Debug)]
pub struct Certificates {
    current: Mutex<Settings>,
}

impl Certificates {
    /// Reads the files, and goes on watching them for as long as the result is kept.
    pub(crate) fn load(tls: &Tls) -> Result<Arc<Self>, Error> {
        let (watcher, settings) = Watcher::load(tls)?;
        let certificates = Arc::new(Self { current: Mutex::new(settings) });
        let watched = Arc::downgrade(&certificates);
        // A thread of its own, since a file on a network may take any time to read.
        let thread = thread::Builder::new().name("certificates".into());
        thread.spawn(move || watcher.run(&watched)).map_err(Error::system("start a thread"))?;
        Ok(certificates)
    }

    pub(crate) fn served(&self) -> Served {
        self.current.lock().served.clone()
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
        Error::InvalidCertificate(CertificateError::Revoked) => {
            "the client's certificate is revoked, or one of its chain is"
        }
        Error::InvalidCertificate(CertificateError::UnknownRevocationStatus) => {
            "there is no revocation list for the client's certificate, or for one of its chain"
        }
        Error::InvalidCertificate(
            CertificateError::ExpiredRevocationList | CertificateError::ExpiredRevocationListContext { .. },
        ) => "the revocation list for the client's certificate has expired",
        Error::General(cause) => cause,
        other => return format!("TLS failed: {other}"),
    };
    format!("TLS failed: {cause}")
}
