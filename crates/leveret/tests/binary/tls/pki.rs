//! Certificates made for one test, and clients that use them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationList, CertificateRevocationListParams,
    CertifiedIssuer, CrlDistributionPoint, DistinguishedName, DnType, IsCa, KeyIdMethod, KeyPair,
    RevokedCertParams, SerialNumber, date_time_ymd,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ALL_VERSIONS, ClientConfig, RootCertStore, SupportedProtocolVersion};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::support::in_time;

fn request(name: &str, is_ca: IsCa) -> CertificateParams {
    let mut request = CertificateParams::new(["localhost".into(), format!("{name}.test")]).unwrap();
    request.distinguished_name = DistinguishedName::new();
    request.distinguished_name.push(DnType::OrganizationName, "Warren");
    request.distinguished_name.push(DnType::CommonName, name);
    request.is_ca = is_ca;
    request.serial_number = Some(serial_number(name));
    request
}

fn serial_number(name: &str) -> SerialNumber {
    SerialNumber::from_slice(name.as_bytes())
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// In PEM.
pub struct Identity {
    pub chain: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let request = request(name, IsCa::Ca(BasicConstraints::Unconstrained));
        Self(CertifiedIssuer::self_signed(request, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn intermediate(&self) -> Self {
        let request = request("intermediate", IsCa::Ca(BasicConstraints::Unconstrained));
        Self(CertifiedIssuer::signed_by(request, KeyPair::generate().unwrap(), &self.0).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, name: &str) -> Identity {
        self.sign(&request(name, IsCa::NoCa))
    }

    pub fn issue_until(&self, name: &str, year: i32) -> Identity {
        let mut request = request(name, IsCa::NoCa);
        request.not_after = date_time_ymd(year, 1, 1);
        self.sign(&request)
    }

    /// With the address of its revocation list.
    pub fn issue_listed_at(&self, name: &str, address: &str) -> Identity {
        let mut request = request(name, IsCa::NoCa);
        request.crl_distribution_points = vec![CrlDistributionPoint { uris: vec![address.into()] }];
        self.sign(&request)
    }

    fn sign(&self, request: &CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        Identity { chain: request.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }

    /// A list with a higher `number` is newer.
    pub fn revoke(&self, names: &[&str], number: u8, expiry_year: i32) -> CertificateRevocationList {
        self.revoke_with(names, |list| {
            (list.this_update, list.crl_number) = (date_time_ymd(2020, 1, number), u64::from(number).into());
            list.next_update = date_time_ymd(expiry_year, 1, 1);
        })
    }

    /// The first list, current unless `change` makes it otherwise.
    pub fn revoke_with(
        &self,
        names: &[&str],
        change: impl FnOnce(&mut CertificateRevocationListParams),
    ) -> CertificateRevocationList {
        let issued = date_time_ymd(2020, 1, 1);
        let revoked = |name: &&str| RevokedCertParams {
            serial_number: serial_number(name),
            revocation_time: issued,
            reason_code: None,
            invalidity_date: None,
        };
        let mut list = CertificateRevocationListParams {
            this_update: issued,
            next_update: date_time_ymd(2200, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: names.iter().map(revoked).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        change(&mut list);
        list.signed_by(&self.0).unwrap()
    }

    /// A client that trusts this authority alone.
    pub fn client(&self, identity: Option<&Identity>) -> Caller {
        self.client_of_versions(identity, ALL_VERSIONS)
    }

    pub fn client_of_versions(
        &self,
        identity: Option<&Identity>,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Caller {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[allow(deprecated, reason = "the broker under test uses ring")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions);
        let builder = builder.unwrap().with_root_certificates(roots);
        Caller(TlsConnector::from(Arc::new(match identity {
            None => builder.with_no_client_auth(),
            Some(Identity { chain, key }) => {
                let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).map(Result::unwrap).collect();
                builder
                    .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())
                    .unwrap()
            }
        })))
    }
}

/// The files of a server.
pub struct Folder(TempDir);

impl Folder {
    pub fn new(authority: &Authority) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("ca.pem", authority.pem());
        folder.install(&authority.issue("server"));
        folder
    }

    pub fn path(&self) -> &std::path::Path {
        self.0.path()
    }

    pub fn install(&self, identity: &Identity) {
        self.write("server.pem", &identity.chain);
        self.write("server.key", &identity.key);
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let partial = self.0.path().join("partial");
        std::fs::write(&partial, contents).unwrap();
        std::fs::rename(partial, self.0.path().join(name)).unwrap();
    }

    pub fn settings(&self, prefix: &str) -> String {
        let line = |(key, name)| format!("{prefix}.{key} = {}\n", self.0.path().join(name).display());
        [("cacertfile", "ca.pem"), ("certfile", "server.pem"), ("keyfile", "server.key")].map(line).concat()
    }
}

pub struct Caller(TlsConnector);

impl Caller {
    pub async fn dial(&self, address: SocketAddr) -> io::Result<TlsStream<TcpStream>> {
        in_time(self.0.connect("localhost".try_into().unwrap(), TcpStream::connect(address).await?)).await
    }

    /// A plain port that leads one connection into TLS, since `lapin` is built without it.
    pub async fn tunnel(&self, address: SocketAddr) -> io::Result<SocketAddr> {
        let (mut far, listener) = (self.dial(address).await?, TcpListener::bind("127.0.0.1:0").await?);
        let entrance = listener.local_addr()?;
        tokio::spawn(async move {
            let (mut near, _) = listener.accept().await?;
            tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, 1 << 20, 1 << 20).await
        });
        Ok(entrance)
    }
}
