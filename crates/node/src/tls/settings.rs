//! From the configuration and the contents of its files to the settings of rustls.

use std::sync::Arc;

use leveret_config::{ClientCertificates, Tls, TlsVersion};
use rustls::crypto::{CryptoProvider, ring};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::authorities::Authorities;
use super::files::{Files, PemFile, TlsFileError};
use super::verifier::ChainVerifier;

const HAS_SUITES: &str = "the configuration has a suite for each version";

#[derive(Debug)]
pub(super) struct Settings {
    pub server: Arc<ServerConfig>,
    /// For calling another node, with the same certificate and the same authorities.
    pub client: Arc<ClientConfig>,
}

pub(super) fn build(tls: &Tls, files: &Files) -> Result<Settings, TlsFileError> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is the smaller build")]
    let mut provider = ring::default_provider();
    provider.cipher_suites.retain(|suite| tls.cipher_suites.contains(&suite.suite().into()));
    let provider = Arc::new(provider);
    let versions = tls.versions.iter().map(|version| match version {
        TlsVersion::Tls12 => &TLS12,
        TlsVersion::Tls13 => &TLS13,
    });
    let versions: Vec<_> = versions.collect();
    let verifying =
        files.authorities.as_ref().filter(|_| tls.client_certificates != ClientCertificates::NotRequested);
    let roots = Arc::new(
        verifying.map_or(Ok(RootCertStore::empty()), |file| Authorities::read(file)?.root_store(file))?,
    );
    let verifier = match verifying {
        Some(authorities) => verifier(tls, authorities, &roots, &provider)?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let own = Arc::new(SingleCertAndKey::from(own_certificate(files, &provider)?));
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
    Ok(Settings { server: settings.into(), client: client.into() })
}

fn own_certificate(files: &Files, provider: &CryptoProvider) -> Result<CertifiedKey, TlsFileError> {
    let mut chain = files.chain.certificates()?;
    if let Some(authorities) = &files.authorities {
        Authorities::read(authorities)?.complete(&mut chain);
    }
    let key = provider.key_provider.load_private_key(files.key.private_key()?).map_err(|_| {
        files.key.fault("the key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")
    })?;
    let own = CertifiedKey::new(chain, key);
    match own.keys_match() {
        Ok(()) => Ok(own),
        Err(rustls::Error::InconsistentKeys(_)) => Err(files.key.fault(format_args!(
            "the key does not belong to the first certificate in {}",
            files.chain.path.display()
        ))),
        Err(_) => Err(files.chain.fault("its first certificate is not well-formed X.509 of version 3")),
    }
}

fn verifier(
    tls: &Tls,
    file: &PemFile,
    roots: &Arc<RootCertStore>,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsFileError> {
    let authorities = Authorities::read(file)?;
    let mut builder = WebPkiClientVerifier::builder_with_provider(Arc::clone(roots), Arc::clone(provider))
        .add_root_hint_subjects(authorities.intermediate_subjects());
    if tls.client_certificates == ClientCertificates::Optional {
        builder = builder.allow_unauthenticated();
    }
    let verifier = builder.build().map_err(|cause| file.fault(cause))?;
    Ok(Arc::new(ChainVerifier { verifier, authorities, max_intermediates: tls.max_intermediates }))
}
