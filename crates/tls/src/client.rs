//! From a client's options and the contents of its files to the settings of rustls.

use std::sync::Arc;

use leveret_config::{ClientTls, ServerName, TlsVersion};
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};

use crate::verifier::{ServerVerifier, Trust};
use crate::{FileError, PemFile, certified_key};

/// The cryptography of every TLS session in the binary.
pub fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is the smaller build")]
    rustls::crypto::ring::default_provider()
}

pub fn protocol_versions(versions: &[TlsVersion]) -> Vec<&'static SupportedProtocolVersion> {
    let of_rustls = |version: &TlsVersion| match version {
        TlsVersion::Tls12 => &rustls::version::TLS12,
        TlsVersion::Tls13 => &rustls::version::TLS13,
    };
    versions.iter().map(of_rustls).collect()
}

/// Those of the operating system, or of `SSL_CERT_FILE` and `SSL_CERT_DIR` if either is set.
pub fn system_authorities() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}

/// Reads the files once. The caller gives rustls the name that `options.server_name` asks for.
pub fn client_config(options: &ClientTls) -> Result<Arc<ClientConfig>, FileError> {
    ClientFiles::read(options)?.build(options)
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ClientFiles {
    authorities: Option<PemFile>,
    chain: Option<PemFile>,
    key: Option<PemFile>,
}

impl ClientFiles {
    pub fn read(options: &ClientTls) -> Result<Self, FileError> {
        let [authorities, chain, key] =
            [&options.authority_file, &options.certificate_file, &options.key_file]
                .map(|path| path.as_deref().map(PemFile::read).transpose());
        Ok(Self { authorities: authorities?, chain: chain?, key: key? })
    }

    pub fn build(&self, options: &ClientTls) -> Result<Arc<ClientConfig>, FileError> {
        let provider = Arc::new(provider());
        let trust = if options.verify_peer { self.trust(options, &provider)? } else { Trust::Anyone };
        let verifier = ServerVerifier { trust, algorithms: provider.signature_verification_algorithms };
        let versions = match options.versions.as_slice() {
            [] => rustls::ALL_VERSIONS.to_vec(),
            listed => protocol_versions(listed),
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .expect("ring has suites for each version")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.chain, &self.key) {
            (Some(chain), key) => {
                let key = key.as_ref().unwrap_or(chain);
                let own = certified_key((chain.certificates()?, chain), key, options.key_password.as_ref())?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own)))
            }
            (None, Some(key)) => return Err(key.fault("a key needs its certificate, and none is named")),
            (None, None) => builder.with_no_client_auth(),
        };
        config.enable_sni = options.server_name != ServerName::NotSent;
        Ok(config.into())
    }

    fn trust(&self, options: &ClientTls, provider: &Arc<CryptoProvider>) -> Result<Trust, FileError> {
        let authorities =
            self.authorities.as_ref().map_or_else(|| Ok(system_authorities()), PemFile::certificates)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(provider)).build();
        match (verifier, &self.authorities) {
            (Ok(verifier), _) => {
                Ok(Trust::Authorities { verifier, authorities, max_intermediates: options.max_intermediates })
            }
            (Err(_), Some(file)) => Err(file.fault("none of its certificates is well-formed")),
            (Err(_), None) => Ok(Trust::Nobody),
        }
    }
}
