//! Users whom a backend such as LDAP has let in, and the questions that it answers about them.
//!
//! A cluster journals these users with their connections, so field numbers never change. No password is encoded.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use minicbor::{Decode, Encode};

use crate::accounts::Access;
use crate::client::Credentials;
use crate::name::Name;
use crate::scope::{Scope, Wildcard};
use crate::specs::DestinationKind;
use crate::time::Time;

/// Whether the text has a JSON Web Token in it, or the start of one.
pub fn looks_like_token(text: &[u8]) -> bool {
    /// `{` in Base64, before a quote, a space or a line's end.
    const STARTS: [&[u8]; 4] = [b"eyJ", b"eyA", b"ewo", b"ew0"];
    const SHORTEST_HEADER_BYTES: usize = 19;
    let mut words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte));
    words.any(|word| word.len() >= SHORTEST_HEADER_BYTES && STARTS.contains(&&word[..3]))
}

/// What the log and the audit trail call the user of a failed login. A client may have put its token there.
pub fn shown_login_name(given: &[u8]) -> &[u8] {
    if looks_like_token(given) { b"(token)" } else { given }
}

/// What a client has presented, on any protocol or to the management API.
#[derive(Clone, Debug)]
pub struct LoginAttempt {
    /// As the client gave it: any bytes, up to 256 of them. It is empty beside a `Bearer` token.
    pub user: Name,
    pub credentials: Credentials,
    pub peer: IpAddr,
    /// Only MQTT names these two in its login.
    pub vhost: Option<Name>,
    pub client_id: Option<Name>,
}

impl LoginAttempt {
    pub fn has_token(&self) -> bool {
        self.password().is_some_and(looks_like_token)
    }

    /// `None` if TLS has verified a certificate that names the user.
    pub fn password(&self) -> Option<&[u8]> {
        if let Credentials::Password(password) = &self.credentials { Some(password) } else { None }
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct ExternalUser {
    /// It may differ from the name in the login.
    #[n(0)]
    pub name: Name,
    #[n(1)]
    pub tags: Vec<String>,
    /// Its connections end then, unless they are renewed.
    #[n(2)]
    pub expires_at: Option<Time>,
    #[n(3)]
    pub rights: Rights,
    /// The backend that has let it in, such as `ldap`. The chain fills it in, unless the broker's own account has
    /// checked the password or gives the rights. With it, the user is not that account, and owns nothing of it.
    #[n(4)]
    pub backend: Option<Name>,
    /// The account whose limits bind it, if that spells the name otherwise. The engine fills it in.
    #[n(5)]
    pub limited_as: Option<Name>,
}

impl ExternalUser {
    pub fn new(name: Name, tags: Vec<String>, expires_at: Option<Time>, rights: Rights) -> Self {
        Self { name, tags, expires_at, rights, backend: None, limited_as: None }
    }

    pub fn kept_password(&self) -> Option<&KeptPassword> {
        if let Rights::Asked(session) = &self.rights { session.password.as_ref() } else { None }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let rights = match &self.rights {
            Rights::Internal => 0,
            Rights::Scopes(scopes) => scopes.iter().map(Scope::bytes).sum(),
            Rights::Asked(session) => session.context.len(),
        };
        let password = self.kept_password().and_then(KeptPassword::expose).map_or(0, <[u8]>::len);
        size_of::<Self>() + rights + password + self.tags.iter().map(String::len).sum::<usize>()
    }
}

/// Who decides what a user may do.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Rights {
    /// The permissions and the tags of the broker's own account with that name.
    #[n(0)]
    Internal,
    #[n(1)]
    Scopes(#[n(0)] Vec<Scope>),
    /// The backend is asked each [`Question`].
    #[n(2)]
    Asked(#[n(0)] BackendSession),
}

impl Rights {
    /// Everything, in every virtual host.
    pub fn unrestricted() -> Self {
        let all = Wildcard::everything;
        let scope = |access| Scope { access, vhost: all(), name: all(), routing_key: Some(all()) };
        Self::Scopes([Access::Configure, Access::Write, Access::Read].map(scope).into())
    }
}

/// What a backend needs in order to answer questions about a user.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct BackendSession {
    /// The backend's name in the configuration. The chain fills it in.
    #[n(0)]
    pub backend: String,
    /// The backend's own note, such as a distinguished name. It is journalled, so it holds no secret.
    #[n(1)]
    pub context: String,
    /// Set if the backend asks in the user's name.
    #[n(2)]
    pub password: Option<KeptPassword>,
}

/// A password that stays in the memory of the leader which has checked it. All that is journalled is that there was one.
#[derive(Clone, Encode, Decode)]
pub struct KeptPassword {
    #[cbor(skip)]
    bytes: Option<Arc<[u8]>>,
}

impl KeptPassword {
    pub fn new(password: &[u8]) -> Self {
        Self { bytes: Some(password.into()) }
    }

    /// `None` if it has been read from the journal.
    pub fn expose(&self) -> Option<&[u8]> {
        self.bytes.as_deref()
    }
}

impl fmt::Debug for KeptPassword {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<hidden>")
    }
}

/// Whether a user may do something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Question {
    pub vhost: Name,
    /// Of an MQTT client.
    pub client_id: Option<Name>,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// Using the virtual host at all, from this address.
    Vhost { peer: IpAddr },
    /// The default exchange is named `amq.default`.
    Resource { access: Access, kind: DestinationKind, name: Name },
    /// Publishing (`Write`) or binding (`Read`) with a key at a topic exchange.
    Topic { access: Access, exchange: Name, routing_key: Name },
}

/// Why a backend has not let a user in. The text names the cause for the log, and holds no password or token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackendRefusal {
    /// It has checked no secret: it has no such user, or the password is no token.
    #[error("{0}")]
    Unknown(String),
    /// It has checked the secret and refuses. That counts as a failed guess.
    #[error("{0}")]
    Denied(String),
    /// The secret is a token with a right signature, which has expired or is not for this broker. That is no guess.
    #[error("{0}")]
    Stale(String),
    /// It is slow or down, or its answer makes no sense.
    #[error("{0}")]
    Unavailable(String),
}

/// Whom a chain of backends has let in.
#[derive(Clone, Debug)]
pub enum Admission {
    /// One of the broker's own users, with its own permissions.
    Account,
    /// The broker's own account has vouched for the client, and the chain adds something to that.
    AccountAs(ExternalUser),
    External(ExternalUser),
}

/// Why no backend of a chain has let a client in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChainRefusal {
    /// Each backend's, for the log.
    pub causes: String,
    /// A backend could not say.
    pub is_outage: bool,
    /// A backend has found the secret wrong.
    pub is_denied: bool,
    /// A backend has found the secret to be a stale token. So it is no guess at another's password either.
    pub is_stale: bool,
}

impl ChainRefusal {
    /// An outage is nobody's fault. But it must not allow endless guesses at the backends that are up.
    pub fn counts_as_guess(&self) -> bool {
        !self.is_stale && (self.is_denied || !self.is_outage)
    }
}

/// What stands behind the console's cookie, for a user whom a backend has let in.
#[derive(Clone, Debug, Encode, Decode)]
pub enum ExternalConsoleLogin {
    /// It holds as it is until it expires.
    #[n(0)]
    Token(#[n(0)] ExternalUser),
    /// The chain checks this name and password for each request, so that a user who is disabled loses the console at once.
    #[n(1)]
    Password(#[n(0)] Name, #[n(1)] KeptPassword),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_not_shown_as_a_name() {
        for token in ["eyJhbGciOiJSUzI1NiJ9.e30.c2ln", "Bearer eyJhbGciOiJSUzI1NiIsIng1YyI6"] {
            assert_eq!(shown_login_name(token.as_bytes()), b"(token)");
        }
        for name in ["", "eyJafjalla", "MonkeyJumpingServiceAccount1"] {
            assert_eq!(shown_login_name(name.as_bytes()), name.as_bytes());
        }
    }

    #[test]
    fn a_kept_password_is_neither_encoded_nor_shown() {
        let password = Some(KeptPassword::new(b"hunter2"));
        let session = BackendSession { password, ..BackendSession::default() };
        let encoded = minicbor::to_vec(&session).unwrap();
        assert!(!format!("{session:?} {}", String::from_utf8_lossy(&encoded)).contains("hunter2"));
        assert_eq!(minicbor::decode::<BackendSession>(&encoded).unwrap().password.unwrap().expose(), None);
    }
}
