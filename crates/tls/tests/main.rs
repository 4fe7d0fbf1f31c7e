//! The keys in `keys/` are one throwaway key, encrypted by OpenSSL in each of its ways.

use std::path::Path;
use std::sync::Arc;

use leveret_config::{ClientTls, Secret, ServerName};
use leveret_tls::{Connector, PemFile, certified_key};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio_rustls::TlsAcceptor;

const PASSWORD: &str = "open-sesame";
const READABLE: [&str; 7] = [
    "pkcs8-aes256",
    "pkcs8-des3-sha1",
    "pkcs8-scrypt",
    "traditional-aes128",
    "traditional-aes192",
    "traditional-aes256",
    "traditional-des3",
];

fn text(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/keys/{name}.pem")))
        .unwrap()
}

/// Reads one file that has both the key and its certificate.
fn open(key: &str, password: Option<&str>) -> Result<(), String> {
    let file = PemFile::received("both.pem", format!("{key}{}", text("certificate")).into());
    let read = || certified_key((file.certificates()?, &file), &file, password.map(Secret::new).as_ref());
    read().map(drop).map_err(|error| error.to_string())
}

#[test]
fn an_encrypted_key_opens_with_its_password_only() {
    for name in READABLE {
        assert_eq!(open(&text(name), Some(PASSWORD)), Ok(()), "{name}");
        assert_eq!(open(&text(name).replace('\n', "\r\n"), Some(PASSWORD)), Ok(()), "{name}");
        assert!(
            open(&text(name), Some("wrong")).unwrap_err().contains("password does not decrypt"),
            "{name}"
        );
        assert!(open(&text(name), None).unwrap_err().contains("no password is set"), "{name}");
    }
}

#[test]
fn another_cipher_is_refused_with_a_remedy() {
    for name in ["pkcs12-des3", "traditional-camellia128"] {
        assert!(open(&text(name), Some(PASSWORD)).unwrap_err().contains("openssl pkey -aes256"), "{name}");
    }
}

#[test]
fn a_key_that_is_cut_short_is_an_error() {
    for key in ["pkcs8-scrypt", "traditional-des3"].map(text) {
        let end = key.find("-----END").unwrap();
        for length in 0..end - 4 {
            assert!(
                open(&format!("{}\n{}", &key[..length], &key[end..]), Some(PASSWORD)).is_err(),
                "{length}"
            );
        }
    }
}

/// A server for the name `ldap.test`, and its certificate.
fn server() -> (TlsAcceptor, String) {
    let own = rcgen::generate_simple_self_signed(["ldap.test".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(leveret_tls::provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (Arc::new(config.with_single_cert(vec![own.cert.der().clone()], key).unwrap()).into(), own.cert.pem())
}

async fn connects(connector: &Connector, host: &str, server: &TlsAcceptor) -> bool {
    let (near, far) = tokio::io::duplex(1 << 16);
    tokio::join!(connector.connect(host, near), server.accept(far)).0.is_ok()
}

#[tokio::test]
async fn a_server_must_have_a_trusted_certificate_for_its_name() {
    let ((server, certificate), file) = (server(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, certificate).unwrap();
    let trusting = ClientTls { authority_file: Some(file.path().into()), ..ClientTls::default() };
    let named = |server_name| ClientTls { server_name, ..trusting.clone() };
    for (options, host, is_accepted) in [
        (ClientTls::default(), "ldap.test", false),
        (trusting.clone(), "ldap.test", true),
        (trusting.clone(), "other.test", false),
        (named(ServerName::NotSent), "other.test", false),
        (named(ServerName::Named("ldap.test".into())), "other.test", true),
        (ClientTls { verify_peer: false, ..ClientTls::default() }, "other.test", true),
    ] {
        assert_eq!(
            connects(&Connector::new(&options).unwrap(), host, &server).await,
            is_accepted,
            "{options:?}"
        );
    }
}

#[tokio::test]
async fn a_new_authority_is_taken_up_and_a_bad_file_is_not() {
    let ((old, old_certificate), (new, new_certificate)) = (server(), server());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, old_certificate).unwrap();
    let options = ClientTls { authority_file: Some(file.path().into()), ..ClientTls::default() };
    let connector = Connector::new(&options).unwrap();
    std::fs::write(&file, "oops").unwrap();
    assert!(connects(&connector, "ldap.test", &old).await);
    std::fs::write(&file, new_certificate).unwrap();
    assert!(connects(&connector, "ldap.test", &new).await && !connects(&connector, "ldap.test", &old).await);
}
