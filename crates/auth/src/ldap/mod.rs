//! The LDAP backend. A bind checks a password, and the queries of the configuration decide on tags and permissions.
//!
//! The client is Leveret's own: it needs only bind, search and StartTLS, and no answer may make it panic.

mod ber;
mod connection;
mod evaluation;
mod login;
mod messages;
mod names;
mod pool;
#[cfg(test)]
mod tests;
mod variables;

use leveret_config::ldap::{Bind, Ldap, Query, Text, Variable};
use leveret_config::{BackendKind, Config};
use leveret_model::{
    BackendRefusal, BackendSession, ExternalUser, KeptPassword, LoginAttempt, Question, Rights, Subject,
};
use tracing::{info, warn};

use self::connection::{Connection, Failure};
use self::evaluation::{Evaluation, needs_server};
use self::login::{Login, Stop, act_as, bind_user};
pub use self::messages::Response;
use self::pool::Pool;
use self::variables::Variables;
use crate::{Backend, Pending};

pub struct LdapBackend {
    config: Ldap,
    pool: Pool,
}

impl LdapBackend {
    /// It calls no server, so the broker starts while they are down.
    pub fn new(config: &Config) -> Result<Self, String> {
        if config.ldap.servers.is_empty() {
            return Err("the LDAP backend needs auth_ldap.servers.1".into());
        }
        for query in config.ldap.queries.all() {
            if let Query::Match(_, Text::Template(pattern)) = query {
                let values: Vec<_> = pattern.variables().map(|_| "x").collect();
                variables::compile(pattern, &values).map_err(|error| format!("in an LDAP query: {error}"))?;
            }
        }
        let mut entries = config.auth.chain.iter().chain(&config.auth.api_chain);
        if config.ldap.queries.of_access().next().is_none()
            && entries.any(|it| it.authz.kind == BackendKind::Ldap)
        {
            warn!(
                "every user of the LDAP directory may do anything in every virtual host: set auth_ldap.queries.vhost_access"
            );
        }
        let pool = Pool::new(&config.ldap, &config.backend_tls.ldap).map_err(|error| error.to_string())?;
        Ok(Self { config: config.ldap.clone(), pool })
    }

    async fn log_in(&self, attempt: &LoginAttempt) -> Result<ExternalUser, BackendRefusal> {
        let login = &Login::new(&self.config, attempt)?;
        let job = |mut connection| async move {
            let result = refusal_as_answer(login.run(&mut connection).await);
            (connection, result)
        };
        let (dn, tags) = self.pool.run(job).await.map_err(BackendRefusal::Unavailable)??;
        if self.config.logs_decisions {
            info!(user = ?attempt.user, dn, ?tags, "LDAP login");
        }
        let queries = &self.config.queries;
        let rights = if queries.of_access().all(|query| *query == Query::Constant(true)) {
            Rights::unrestricted()
        } else {
            let needs_password =
                self.config.other_bind == Bind::AsUser && queries.of_access().any(needs_server);
            let password = attempt.password().filter(|_| needs_password).map(KeptPassword::new);
            Rights::Asked(BackendSession { context: dn, password, ..BackendSession::default() })
        };
        Ok(ExternalUser::new(attempt.user.clone(), tags, None, rights))
    }

    async fn answer(
        &self,
        user: &ExternalUser,
        session: &BackendSession,
        question: &Question,
    ) -> Result<bool, String> {
        let query = match question.subject {
            Subject::Vhost { .. } => &self.config.queries.vhost_access,
            Subject::Resource { .. } => &self.config.queries.resource_access,
            Subject::Topic { .. } => &self.config.queries.topic_access,
        };
        let Some(query) = query else { return Ok(true) };
        let mut variables = Variables::of_user(&String::from_utf8_lossy(&user.name));
        variables.set(Variable::UserDn, session.context.as_str().into());
        variables.set_question(question);
        let variables = &variables;
        let is_allowed = if needs_server(query) {
            let job = |mut connection| async move {
                let result = refusal_as_answer(self.ask(&mut connection, session, variables, query).await);
                (connection, result)
            };
            // The user's password has changed, or the account is gone.
            self.pool.run(job).await?.unwrap_or(false)
        } else {
            let holds = Evaluation::new(None, variables, &session.context, "").holds(query).await;
            holds.map_err(|(Failure::Server(cause) | Failure::Request(cause))| cause)?
        };
        if self.config.logs_decisions {
            info!(user = ?user.name, ?question, is_allowed, "LDAP decision");
        }
        Ok(is_allowed)
    }

    async fn ask(
        &self,
        connection: &mut Connection,
        session: &BackendSession,
        variables: &Variables,
        query: &Query,
    ) -> Result<bool, Stop> {
        let dn = &session.context;
        if self.config.other_bind == Bind::AsUser {
            let password = session.password.as_ref().and_then(KeptPassword::expose);
            let lost =
                || Failure::Request("this node does not have the user's password: log in again".into());
            bind_user(connection, &self.bind_name(variables, dn), password.ok_or_else(lost)?).await?;
        }
        act_as(connection, &self.config.other_bind).await?;
        let group_base = self.config.group_lookup_base.as_deref().unwrap_or_default();
        Ok(Evaluation::new(Some(connection), variables, dn, group_base).holds(query).await?)
    }

    /// Without a lookup, the server has never been shown the DN if there is a pattern for binds.
    fn bind_name(&self, variables: &Variables, dn: &str) -> String {
        let pattern = self.config.user_bind_pattern.as_ref().filter(|_| self.config.dn_lookup.is_none());
        pattern.and_then(|pattern| variables.fill_name(pattern)).unwrap_or_else(|| dn.into())
    }
}

/// To the pool, a server that refuses a user has done its job.
fn refusal_as_answer<T>(result: Result<T, Stop>) -> Result<Result<T, BackendRefusal>, Failure> {
    match result {
        Ok(answer) => Ok(Ok(answer)),
        Err(Stop::Refused(refusal)) => Ok(Err(refusal)),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

impl Backend for LdapBackend {
    fn authenticate<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>> {
        Box::pin(self.log_in(attempt))
    }

    /// As in RabbitMQ, the password must be right here too.
    fn authorize<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>> {
        self.authenticate(attempt)
    }

    fn permits<'a>(
        &'a self,
        user: &'a ExternalUser,
        session: &'a BackendSession,
        question: &'a Question,
    ) -> Pending<'a, Result<bool, String>> {
        Box::pin(self.answer(user, session, question))
    }
}
