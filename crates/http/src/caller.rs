//! Who is asking. This is the one place where a request is authenticated.

use std::net::SocketAddr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use crate::{Api, Error};

/// Where a request came from. Whoever serves the router inserts it as an extension of each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Network(SocketAddr),
    /// The local socket that only the broker's owner can open: an administrator of every virtual host.
    Owner,
}

/// Someone who has logged in.
pub struct Caller {
    peer: Peer,
}

impl Caller {
    pub fn peer(&self) -> Peer {
        self.peer
    }

    pub fn require_administrator(&self) -> Result<(), Error> {
        match self.peer {
            Peer::Owner => Ok(()),
            Peer::Network(_) => Err(Error::not_authorised("Not administrator user")),
        }
    }
}

impl FromRequestParts<Api> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self, Error> {
        match parts.extensions.get() {
            Some(Peer::Owner) => Ok(Self { peer: Peer::Owner }),
            _ => Err(Error::not_authorised("Not_Authorized")),
        }
    }
}
