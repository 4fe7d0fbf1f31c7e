//! Logins that a cookie stands for. They outlast a change of leader, and end when a single node starts again.
//!
//! The cookie counts only beside the header `X-CSRF-Token`, which no other site can make a browser send.
//! For a change, the header must also hold the session's token.

use std::net::SocketAddr;

use axum::http::header::{COOKIE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::{Cookie, SameSite};
use leveret_config::ChainEntry;
use leveret_model::{Actor, Command, ConsoleLogin, ExternalConsoleLogin, ExternalUser, Name, Requester};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{Api, Caller, Error, sign_on};

const SESSION_COOKIE: &str = "leveret_session";
const TOKEN_HEADER: &str = "x-csrf-token";

pub(crate) struct Session {
    /// A digest of the cookie's value, and not the one by which the login is found.
    pub token: String,
}

pub(crate) fn is_asked_for(headers: &HeaderMap) -> bool {
    headers.contains_key(TOKEN_HEADER)
}

/// A browser shares cookies between the ports of a host, and two brokers must not log each other out.
fn cookie_name(stem: &str, headers: &HeaderMap) -> String {
    let port = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()?.port_u16());
    port.map_or_else(|| stem.into(), |port| format!("{stem}_{port}"))
}

/// Without a path it goes only to the API, wherever a proxy has put that. The origin also tells of a proxy's TLS.
pub(crate) fn cookie(stem: &str, headers: &HeaderMap, value: String) -> Cookie<'static> {
    let is_secure = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    Cookie::build((cookie_name(stem, headers), value))
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(is_secure)
        .build()
}

fn presented(headers: &HeaderMap) -> Option<String> {
    cookie_value(SESSION_COOKIE, headers)
}

pub(crate) fn cookie_value(stem: &str, headers: &HeaderMap) -> Option<String> {
    let (name, lines) = (cookie_name(stem, headers), headers.get_all(COOKIE));
    // Another application's cookie need not be ASCII.
    let mut cookies =
        lines.iter().flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
    cookies.find_map(|cookie| cookie.ok().filter(|it| it.name() == name)).map(|it| it.value().into())
}

fn digest(cookie_value: &str) -> Name {
    Sha256::digest(cookie_value)[..].into()
}

pub(crate) fn secret() -> Result<String, Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(Error::unavailable)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

impl Session {
    fn of(cookie_value: &str) -> Self {
        Self { token: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("token {cookie_value}"))) }
    }

    pub fn check_token(&self, headers: &HeaderMap) -> Result<(), Error> {
        let is_right =
            headers.get(TOKEN_HEADER).is_some_and(|it| it.as_bytes().ct_eq(self.token.as_bytes()).into());
        is_right
            .then_some(())
            .ok_or_else(|| Error::forbidden("X-CSRF-Token does not hold this session's token"))
    }
}

impl Api {
    pub(crate) async fn begin_session(
        &self,
        caller: &Caller,
        by: Requester,
        headers: &HeaderMap,
    ) -> Result<(Session, Cookie<'static>), Error> {
        let (value, lifetime_ms) = (secret()?, u64::from(self.handle().config().session_minutes) * 60_000);
        let ends = self.handle().read(|engine| engine.now().plus_ms(lifetime_ms))?;
        let (cookie_digest, user, (password, external)) =
            (digest(&value), caller.name().into(), caller.console_proof());
        self.end_session(headers).await?;
        let login = ConsoleLogin { cookie_digest, user, password, ends, external };
        self.handle().change_console_logins(by, Command::BeginConsoleLogin(login)).await?;
        Ok((Session::of(&value), cookie(SESSION_COOKIE, headers, value)))
    }

    /// The user is looked up afresh, so that new tags hold at once.
    pub(crate) async fn resume_session(
        &self,
        headers: &HeaderMap,
        peer: SocketAddr,
    ) -> Result<(Caller, Session), Error> {
        let ended = || Error::no_session("the session has ended; log in again");
        let value = presented(headers).ok_or_else(ended)?;
        let cookie_digest = digest(&value);
        let has_accounts = self.handle().config().auth.api_chain.contains(&ChainEntry::INTERNAL);
        let (account, external) = self.handle().read(|engine| {
            let account = engine.catalog().readmit(&cookie_digest, peer.ip()).filter(|_| has_accounts);
            (account.map(Caller::from), engine.catalog().readmit_external(&cookie_digest, peer.ip()).cloned())
        })?;
        let caller = match external {
            None | Some(ExternalConsoleLogin::Password(..))
                if !sign_on::allows_passwords(self.handle().config()) =>
            {
                return Err(ended());
            }
            None => account.ok_or_else(ended)?,
            Some(ExternalConsoleLogin::Token(user)) => {
                Caller::external(self, user.clone(), peer, ExternalConsoleLogin::Token(user))
            }
            Some(ExternalConsoleLogin::Password(name, password)) => {
                match self.log_in(&name, password.expose().ok_or_else(ended)?, peer, headers).await {
                    // Else the console's polling would have a directory lock the account.
                    Err(error) if error.status() == StatusCode::UNAUTHORIZED => {
                        return self.end_session(headers).await.and(Err(ended()));
                    }
                    caller => caller?,
                }
            }
        };
        Ok((caller, Session::of(&value)))
    }

    pub(crate) async fn renew_session(&self, user: &ExternalUser, headers: &HeaderMap) -> Result<(), Error> {
        let renewal =
            Command::RenewConsoleLogin(digest(&presented(headers).unwrap_or_default()), user.clone());
        Ok(self.handle().change_console_logins(Actor::Operator.into(), renewal).await?)
    }

    /// Returns the cookie that makes a browser forget it.
    pub(crate) async fn end_session(&self, headers: &HeaderMap) -> Result<Cookie<'static>, Error> {
        if let Some(value) = presented(headers) {
            self.handle()
                .change_console_logins(Actor::Operator.into(), Command::EndConsoleLogin(digest(&value)))
                .await?;
        }
        let mut removal = cookie(SESSION_COOKIE, headers, String::new());
        removal.make_removal();
        Ok(removal)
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
        assert_eq!(presented(&headers), Some("ours".into()));
    }
}
