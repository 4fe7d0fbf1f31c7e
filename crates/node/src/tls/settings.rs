//! From the configuration and the contents of its files to the settings of rustls.

use std::sync::Arc;

use leveret_config::{ClientCertificates, Tls};
use leveret_tls::{FileError, PemFile};
use rustls::crypto::CryptoProvider;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::authorities::Authorities;
use super::files::Files;
use super::revocation::RevocationLists;
use super::served::{Served, ServedCertificate};
use super::verifier::ChainVerifier;

const HAS_SUITES: &str = "the configuration has a suite for each version";

#[derive(Debug)]
pub(super) struct Settings {
    pub server: Arc<ServerConfig>,
    /// For calling another node, with the same certificate and the same authorities.
    pub client: Arc<ClientConfig>,
    pub served: Served,
}

pub(super) fn build(
    tls: &Tls,
    files: &Files,
    lists: Option<&RevocationLists>,
) -> Result<Settings, FileError> {
    let mut provider = leveret_tls::provider();
    provider.cipher_suites.retain(|suite| tls.cipher_suites.contains(&suite.suite().into()));
    let provider = Arc::new(provider);
    let versions = leveret_tls::protocol_versions(&tls.versions);
    let verifying =
        files.authorities.as_ref().filter(|_| tls.client_certificates != ClientCertificates::NotRequested);
    let roots = Arc::new(
        verifying.map_or(Ok(RootCertStore::empty()), |file| Authorities::read(file)?.root_store(file))?,
    );
    let verifier = match verifying {
        Some(authorities) => verifier(tls, authorities, &roots, lists, &provider)?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let own = Arc::new(SingleCertAndKey::from(own_certificate(tls, files)?));
    let client = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&versions)
        .expect(HAS_SUITES)
        .with_root_certificates(roots)
        .with_client_cert_resolver(own.clone());
    let mut settings = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .expect(HAS_SUITES)
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(own);
    // A resumed session would let in a client whose certificate has expired since.
    settings.session_storage = Arc::new(NoServerSessionStorage {});
    settings.send_tls13_tickets = 0;
    settings.ignore_client_order = true;
    let list_ends = lists.map(|lists| lists.ends(files)).unwrap_or_default();
    let served = Served { certificates: ServedCertificate::all_in(files)?, list_ends };
    Ok(Settings { server: settings.into(), client: client.into(), served })
}

fn own_certificate(tls: &Tls, files: &Files) -> Result<CertifiedKey, FileError> {
    let mut chain = files.chain.certificates()?;
    if let Some(authorities) = &files.authorities {
        Authorities::read(authorities)?.complete(&mut chain);
    }
    leveret_tls::certified_key((chain, &files.chain), &files.key, tls.key_password.as_ref())
}

fn verifier(
    tls: &Tls,
    file: &PemFile,
    roots: &Arc<RootCertStore>,
    lists: Option<&RevocationLists>,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, FileError> {
    let authorities = Authorities::read(file)?;
    let mut builder = WebPkiClientVerifier::builder_with_provider(Arc::clone(roots), Arc::clone(provider))
        .add_root_hint_subjects(authorities.intermediate_subjects());
    if tls.client_certificates == ClientCertificates::Optional {
        builder = builder.allow_unauthenticated();
    }
    Ok(Arc::new(ChainVerifier {
        revocation: lists.map(|lists| lists.checker(roots, provider)),
        verifier: builder.build().map_err(|cause| file.fault(cause))?,
        authorities,
        max_intermediates: tls.max_intermediates,
    }))
}
