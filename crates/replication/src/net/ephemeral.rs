//! TLS for a cluster without certificates. Each node shows a raw public key (RFC 7250) that it made at its start.
//!
//! The key says nothing about who holds it. The proof of the secret does, since it is bound to the session.

use std::sync::Arc;

use ring::rand::SystemRandom;
use ring::signature::Ed25519KeyPair;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, DigitallySignedStruct, Error, PeerIncompatible, ServerConfig, SignatureScheme};

use super::PeerTls;

pub struct EphemeralTls {
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
}

impl EphemeralTls {
    pub fn new() -> Result<Self, Error> {
        #[allow(deprecated, reason = "ring is the one provider that the binary has")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let pair = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new())
            .map_err(|_| Error::FailedToGetRandomBytes)?;
        let key = provider
            .key_provider
            .load_private_key(PrivatePkcs8KeyDer::from(pair.as_ref().to_vec()).into())?;
        let public = key.public_key().expect("an Ed25519 key has a public half").to_vec();
        let key = Arc::new(CertifiedKey::new(vec![public.into()], key));
        let mut server = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&[&TLS13])?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        server.send_tls13_tickets = 0;
        let verifier = Arc::new(AnyKey(provider.signature_verification_algorithms));
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        Ok(Self { server: server.into(), client: client.into() })
    }
}

impl PeerTls for EphemeralTls {
    fn server(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.server)
    }

    fn client(&self) -> Arc<ClientConfig> {
        Arc::clone(&self.client)
    }
}

/// Accepts any key with which the other side can sign.
#[derive(Debug)]
struct AnyKey(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
