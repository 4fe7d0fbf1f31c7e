//! Who a client is by its certificate. Names are spelt as RabbitMQ spells them, since accounts that
//! were made there carry those names.

use std::net::IpAddr;

use leveret_config::{CertificateLogin, SanType};
use leveret_model::TlsDetails;
use rustls::{CipherSuite, ProtocolVersion, ServerConnection};
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::asn1::{Any, BmpString};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc3280, rfc4519};
use x509_cert::der::{Decode, Tag, Tagged};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::Name;
use x509_cert::{Certificate, TbsCertificate};

/// Any other attribute goes by its number.
const ATTRIBUTES: &[(ObjectIdentifier, &str)] = &[
    (rfc4519::CN, "CN"),
    (rfc4519::O, "O"),
    (rfc4519::OU, "OU"),
    (rfc4519::C, "C"),
    (rfc4519::L, "L"),
    (rfc4519::ST, "ST"),
    (rfc4519::DC, "DC"),
    (rfc4519::UID, "UID"),
    (rfc4519::SN, "SN"),
    (rfc4519::GIVEN_NAME, "GIVENNAME"),
    (rfc4519::INITIALS, "INITIALS"),
    (rfc4519::GENERATION_QUALIFIER, "GENERATIONQUALIFIER"),
    (rfc4519::TITLE, "TITLE"),
    (rfc4519::SERIAL_NUMBER, "SERIALNUMBER"),
    (rfc3280::PSEUDONYM, "PSEUDONYM"),
    (rfc3280::EMAIL_ADDRESS, "EMAILADDRESS"),
];

/// Which parts of a certificate name its client.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Naming {
    pub login: CertificateLogin,
    pub client_id: Option<CertificateLogin>,
}

/// The handshake is over, so a certificate that the session has was verified.
pub(crate) fn details(session: &ServerConnection, naming: Naming) -> TlsDetails {
    let certificate =
        session.peer_certificates().and_then(|chain| Certificate::from_der(chain.first()?).ok());
    let certificate = certificate.as_ref().map(Certificate::tbs_certificate);
    let is_newest = session.protocol_version() == Some(ProtocolVersion::TLSv1_3);
    let suite = session.negotiated_cipher_suite().map(|suite| suite.suite());
    TlsDetails {
        protocol: if is_newest { "tlsv1.3" } else { "tlsv1.2" }.into(),
        cipher: suite.as_ref().and_then(CipherSuite::as_str).unwrap_or_default().replace("TLS13_", "TLS_"),
        peer_subject: certificate.and_then(|certificate| distinguished_name(certificate.subject())),
        peer_issuer: certificate.and_then(|certificate| distinguished_name(certificate.issuer())),
        login_name: certificate.and_then(|certificate| login_name(certificate, naming.login)),
        client_id: certificate
            .zip(naming.client_id)
            .map(|(it, part)| login_name(it, part).unwrap_or_default()),
    }
}

fn login_name(certificate: &TbsCertificate, login: CertificateLogin) -> Option<String> {
    let name = match login {
        CertificateLogin::DistinguishedName => distinguished_name(certificate.subject()),
        CertificateLogin::CommonName => {
            let names = certificate.subject().iter().filter(|attribute| attribute.oid == rfc4519::CN);
            Some(names.map(|attribute| text(&attribute.value)).collect::<Option<Vec<_>>>()?.join(","))
        }
        CertificateLogin::SubjectAlternativeName { san_type, index } => {
            let (_, SubjectAltName(names)) = certificate.get_extension().ok()??;
            names.iter().filter_map(|name| alternative_name(name, san_type)).nth(index)?
        }
    };
    name.filter(|name| !name.is_empty())
}

/// `None` for a name of another type, and `Some(None)` for one that cannot be read but keeps its place.
fn alternative_name(name: &GeneralName, wanted: SanType) -> Option<Option<String>> {
    Some(match (wanted, name) {
        (SanType::Dns, GeneralName::DnsName(name))
        | (SanType::Email, GeneralName::Rfc822Name(name))
        | (SanType::Uri, GeneralName::UniformResourceIdentifier(name)) => Some(name.to_string()),
        (SanType::Ip, GeneralName::IpAddress(octets)) => {
            let short = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
            let long = <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from);
            short.or(long).ok().map(|address| address.to_string())
        }
        (SanType::OtherName, GeneralName::OtherName(other)) => text(&other.value),
        _ => return None,
    })
}

/// The form of RFC 4514, which has the last part first.
fn distinguished_name(name: &Name) -> Option<String> {
    let parts =
        name.iter_rdn().map(|part| Some(part.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+")));
    let mut parts = parts.collect::<Option<Vec<_>>>()?;
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue) -> Option<String> {
    let known = ATTRIBUTES.iter().find(|(number, _)| *number == attribute.oid);
    let mut spelt = known.map_or_else(|| format!("{}=", attribute.oid), |(_, name)| format!("{name}="));
    let value = text(&attribute.value)?;
    for (index, byte) in value.bytes().enumerate() {
        let (is_first, is_last) = (index == 0, index + 1 == value.len());
        match byte {
            ..b' ' | b'~'.. => spelt.push_str(&format!("\\{byte:02X}")),
            b',' | b'+' | b'"' | b'\\' | b'<' | b'>' | b';' => spelt.extend(['\\', byte.into()]),
            b'#' if is_first => spelt.push_str("\\#"),
            b' ' if is_first || is_last => spelt.push_str("\\ "),
            _ => spelt.push(byte.into()),
        }
    }
    Some(spelt)
}

fn text(value: &Any) -> Option<String> {
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::NumericString | Tag::VisibleString => {
            String::from_utf8(value.value().to_vec()).ok()
        }
        Tag::TeletexString => Some(value.value().iter().copied().map(char::from).collect()),
        Tag::BmpString => value.decode_as::<BmpString>().ok().map(|text| text.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

    use super::*;

    fn name(login: CertificateLogin, subject: &[(DnType, &str)]) -> Option<String> {
        let mut request = CertificateParams::new(["a.test", "10.0.0.7", "b.test"].map(String::from)).unwrap();
        request.subject_alt_names.extend([
            rcgen::SanType::Rfc822Name("ann@a.test".try_into().unwrap()),
            rcgen::SanType::URI("spiffe://a.test/ann".try_into().unwrap()),
            rcgen::SanType::OtherName((vec![1, 3, 6, 1, 4, 1, 311, 20, 2, 3], "ann@realm".into())),
        ]);
        request.distinguished_name = DistinguishedName::new();
        subject.iter().for_each(|(kind, value)| request.distinguished_name.push(kind.clone(), *value));
        let signed = request.self_signed(&KeyPair::generate().unwrap()).unwrap();
        login_name(Certificate::from_der(signed.der()).unwrap().tbs_certificate(), login)
    }

    #[test]
    fn a_subject_is_reversed_and_escaped() {
        let subject = [
            (DnType::CustomDnType(vec![2, 5, 4, 97]), "#1 "),
            (DnType::OrganizationName, "Hare, Sons+Co"),
            (DnType::CommonName, "Zoë"),
        ];
        assert_eq!(
            name(CertificateLogin::DistinguishedName, &subject).unwrap(),
            r"CN=Zo\C3\AB,O=Hare\, Sons\+Co,2.5.4.97=\#1\ "
        );
        assert_eq!(name(CertificateLogin::CommonName, &subject).unwrap(), "Zoë");
        assert_eq!(name(CertificateLogin::CommonName, &subject[..2]), None);
    }

    #[test]
    fn alternative_names_are_counted_within_their_type() {
        for (san_type, index, expected) in [
            (SanType::Dns, 1, Some("b.test")),
            (SanType::Dns, 2, None),
            (SanType::Ip, 0, Some("10.0.0.7")),
            (SanType::Email, 0, Some("ann@a.test")),
            (SanType::Uri, 0, Some("spiffe://a.test/ann")),
            (SanType::OtherName, 0, Some("ann@realm")),
        ] {
            let login = CertificateLogin::SubjectAlternativeName { san_type, index };
            assert_eq!(name(login, &[]).as_deref(), expected);
        }
    }
}
