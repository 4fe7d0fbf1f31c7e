//! From the configuration and the contents of its files to the settings of rustls.

use std::sync::Arc;

use leveret_config::{ClientCertificates, Tls, TlsVersion};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::depth::DepthLimit;
use super::files::{Files, PemFile, TlsFileError};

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
    let roots = Arc::new(verifying.map_or(Ok(RootCertStore::empty()), roots)?);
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
        complete(&mut chain, authorities.certificates()?);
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

/// RabbitMQ takes the intermediates of its own chain from the file of authorities, so setups keep them there.
fn complete(chain: &mut Vec<CertificateDer<'static>>, authorities: Vec<CertificateDer<'static>>) {
    let names = |certificate: &CertificateDer| {
        let certificate = Certificate::from_der(certificate).ok()?;
        Some((
            certificate.tbs_certificate().subject().clone(),
            certificate.tbs_certificate().issuer().clone(),
        ))
    };
    let mut intermediates: Vec<_> = authorities
        .into_iter()
        .filter_map(|certificate| Some((names(&certificate)?, certificate)))
        .filter(|((subject, issuer), _)| subject != issuer)
        .collect();
    while let Some((_, issuer)) = chain.last().and_then(names)
        && let Some(next) = intermediates.iter().position(|((subject, _), _)| *subject == issuer)
    {
        chain.push(intermediates.swap_remove(next).1);
    }
}

fn roots(file: &PemFile) -> Result<RootCertStore, TlsFileError> {
    let mut roots = RootCertStore::empty();
    for (number, authority) in (1..).zip(file.certificates()?) {
        roots.add(authority).map_err(|_| file.fault(format_args!("certificate {number} is malformed")))?;
    }
    Ok(roots)
}

fn verifier(
    tls: &Tls,
    file: &PemFile,
    roots: &Arc<RootCertStore>,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsFileError> {
    let authorities = file.certificates()?;
    let mut builder = WebPkiClientVerifier::builder_with_provider(Arc::clone(roots), Arc::clone(provider));
    if tls.client_certificates == ClientCertificates::Optional {
        builder = builder.allow_unauthenticated();
    }
    let verifier = builder.build().map_err(|cause| file.fault(cause))?;
    Ok(match tls.max_intermediates {
        Some(max) => Arc::new(DepthLimit { verifier, authorities, max_intermediates: max.into() }),
        None => verifier,
    })
}
