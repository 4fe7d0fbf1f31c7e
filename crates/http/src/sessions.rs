//! Logins that a cookie stands for. They live in memory, so a restart of the process ends them.
//!
//! The cookie counts only beside the header `X-CSRF-Token`, which no other site can make a browser send.
//! For a change, the header must also hold the session's token.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST, ORIGIN};
use axum::http::uri::Authority;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::{Cookie, SameSite};
use leveret_model::{PasswordHash, User};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{Api, Error};

const TOKEN_HEADER: &str = "x-csrf-token";
/// One more login ends the user's oldest.
const SESSIONS_PER_USER: usize = 100;

#[derive(Clone)]
pub(crate) struct Session {
    user: String,
    /// A new password ends the session.
    password: PasswordHash,
    pub token: String,
    ends: Instant,
}

/// By the digest of the cookie's value, so that the time of a lookup says nothing about that.
#[derive(Default)]
pub(crate) struct Sessions(HashMap<[u8; 32], Session>);

pub(crate) fn is_asked_for(headers: &HeaderMap) -> bool {
    headers.contains_key(TOKEN_HEADER)
}

/// A browser shares cookies between the ports of a host, and two brokers must not log each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()?.port_u16());
    port.map_or_else(|| "leveret_session".into(), |port| format!("leveret_session_{port}"))
}

/// Without a path it goes only to the API, wherever a proxy has put that. The origin also tells of a proxy's TLS.
fn cookie(headers: &HeaderMap, value: String) -> Cookie<'static> {
    let is_secure = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    Cookie::build((cookie_name(headers), value))
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(is_secure)
        .build()
}

fn presented(headers: &HeaderMap) -> Option<[u8; 32]> {
    let (name, lines) = (cookie_name(headers), headers.get_all(COOKIE));
    // Another application's cookie need not be ASCII.
    let mut cookies =
        lines.iter().flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
    cookies
        .find_map(|cookie| cookie.ok().filter(|it| it.name() == name))
        .map(|it| Sha256::digest(it.value()).into())
}

fn secret() -> Result<String, Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(Error::unavailable)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

impl Session {
    pub fn check_token(&self, headers: &HeaderMap) -> Result<(), Error> {
        let is_right =
            headers.get(TOKEN_HEADER).is_some_and(|it| it.as_bytes().ct_eq(self.token.as_bytes()).into());
        is_right
            .then_some(())
            .ok_or_else(|| Error::forbidden("X-CSRF-Token does not hold this session's token"))
    }
}

impl Sessions {
    fn add(&mut self, key: [u8; 32], session: Session, now: Instant) {
        self.0.retain(|_, other| other.ends > now);
        let own = || self.0.iter().filter(|(_, other)| other.user == session.user);
        let oldest = own().min_by_key(|(_, other)| other.ends).map(|(&key, _)| key);
        if let Some(oldest) = oldest.filter(|_| own().count() >= SESSIONS_PER_USER) {
            self.0.remove(&oldest);
        }
        self.0.insert(key, session);
    }

    /// A user of that name and password hash may be imported again, and must not find them open.
    pub fn end_all_of(&mut self, user: &str) {
        self.0.retain(|_, session| session.user != user);
    }

    fn get(&self, key: [u8; 32], now: Instant) -> Option<&Session> {
        self.0.get(&key).filter(|session| session.ends > now)
    }
}

impl Api {
    pub(crate) fn begin_session(
        &self,
        user: &User,
        headers: &HeaderMap,
    ) -> Result<(Session, Cookie<'static>), Error> {
        let (value, now) = (secret()?, Instant::now());
        let ends = now + Duration::from_mins(self.handle().config().session_minutes.into());
        let session =
            Session { user: user.name.to_string(), password: user.password.clone(), token: secret()?, ends };
        self.end_session(headers);
        self.sessions.lock().add(Sha256::digest(&value).into(), session.clone(), now);
        Ok((session, cookie(headers, value)))
    }

    /// The user is looked up afresh, so that new tags hold at once.
    pub(crate) fn resume_session(
        &self,
        headers: &HeaderMap,
        peer: SocketAddr,
    ) -> Result<(User, Session), Error> {
        let ended = || Error::no_session("the session has ended; log in again");
        let session =
            presented(headers).and_then(|key| self.sessions.lock().get(key, Instant::now()).cloned());
        let session = session.ok_or_else(ended)?;
        let user = self
            .handle()
            .read(|engine| engine.catalog().readmit(&session.user, &session.password, peer.ip()).cloned())?;
        Ok((user.ok_or_else(ended)?, session))
    }

    /// Returns the cookie that makes a browser forget it.
    pub(crate) fn end_session(&self, headers: &HeaderMap) -> Cookie<'static> {
        if let Some(key) = presented(headers) {
            self.sessions.lock().0.remove(&key);
        }
        let mut removal = cookie(headers, String::new());
        removal.make_removal();
        removal
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cookie_is_found_among_those_of_other_ports_and_applications() {
        let cookies = b"other=\xff; broken; leveret_session_1=theirs; leveret_session_2=ours";
        let mut headers = HeaderMap::new();
        headers.insert(HOST, "[::1]:2".parse().unwrap());
        headers.insert(COOKIE, cookies[..].try_into().unwrap());
        assert_eq!(presented(&headers), Some(Sha256::digest("ours").into()));
    }

    #[test]
    fn a_session_ends_with_its_time_or_when_its_user_has_too_many() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let after = |seconds: u8| start + Duration::from_secs(seconds.into());
        for (number, user) in (1..).zip(["other"].into_iter().chain(["busy"; SESSIONS_PER_USER + 1])) {
            let (password, token) = Default::default();
            sessions.add(
                [number; 32],
                Session { user: user.into(), password, token, ends: after(number) },
                start,
            );
        }
        let is_open = |number, now| sessions.get([number; 32], now).is_some();
        assert_eq!([1, 2, 3].map(|number| is_open(number, start)), [true, false, true]);
        assert_eq!([3, 4].map(|number| is_open(number, after(3))), [false, true]);
    }
}
