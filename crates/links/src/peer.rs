//! One end of a link: a session of this broker, or a connection to another.

use leveret_client::{Amqp10Connection, Connection, Error, Event, Purpose, Uri};
use leveret_model::{
    Arguments, ConnectionId, LinkRequest, LinkSource, Name, QueueDeclaration, QueueRef, Reply,
    SessionRequest, StoredPublish,
};
use leveret_node::Handle;

use crate::LinkName;
use crate::local::LocalSession;

/// What headers and statuses say of an end.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub uri: Uri,
    pub cluster_name: String,
}

/// Which end has failed, and why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{end} {uri}: {cause}")]
pub(crate) struct Failure {
    pub end: &'static str,
    pub uri: String,
    pub cause: Error,
}

impl Failure {
    pub fn of(end: &'static str, uri: &Uri, cause: Error) -> Self {
        Self { end, uri: uri.to_string(), cause }
    }
}

enum Session {
    Local(LocalSession),
    Remote(Connection),
    Amqp10(Box<Amqp10Connection>),
}

/// Its methods are those of [`Connection`].
pub(crate) struct Peer {
    pub location: Location,
    session: Session,
}

impl Peer {
    /// Tries the URIs in turn. The error is that of the last.
    pub async fn open(handle: &Handle, uris: &[Uri], name: &str, end: &'static str) -> Result<Self, Failure> {
        let mut failure = None;
        for uri in uris {
            match Self::open_one(handle, uri, name).await {
                Ok(peer) => return Ok(peer),
                Err(cause) => failure = Some(Failure::of(end, uri, cause)),
            }
        }
        Err(failure.expect("a link has a URI for each end"))
    }

    async fn open_one(handle: &Handle, uri: &Uri, name: &str) -> Result<Self, Error> {
        let (cluster_name, session) = if uri.host.is_none() {
            let session = LocalSession::open(handle, uri)?;
            (session.cluster_name()?, Session::Local(session))
        } else if let Some(address) = &uri.amqp10_address {
            (String::new(), Session::Amqp10(Amqp10Connection::open(uri, name, address).await?.into()))
        } else {
            let connection = Connection::open(uri, name, Purpose::Link).await?;
            (connection.server().cluster_name.clone(), Session::Remote(connection))
        };
        Ok(Self { location: Location { uri: uri.clone(), cluster_name }, session })
    }

    /// Whether it takes `SessionRequest::Link` and `AwaitDurable`.
    pub fn is_leveret(&self) -> bool {
        match &self.session {
            Session::Local(_) => true,
            Session::Remote(connection) => connection.server().takes_link_requests,
            Session::Amqp10(_) => false,
        }
    }

    pub fn local_id(&self) -> Option<ConnectionId> {
        if let Session::Local(session) = &self.session { Some(session.id()) } else { None }
    }

    pub fn request(&mut self, request: SessionRequest) -> Result<(), Error> {
        match &mut self.session {
            Session::Local(session) => session.request(request),
            Session::Remote(connection) => connection.request(&request)?,
            Session::Amqp10(connection) => connection.request(&request),
        }
        Ok(())
    }

    /// It is for the time before the peer consumes or publishes.
    pub async fn ask(&mut self, request: SessionRequest) -> Result<Reply, Error> {
        match &mut self.session {
            Session::Local(session) => session.ask(request).await,
            Session::Remote(connection) => connection.ask(&request).await,
            Session::Amqp10(connection) => connection.ask(&request).await,
        }
    }

    /// As `ask`, but a refusal with this reply code gives `None`, and the peer stays usable.
    pub async fn ask_unless(&mut self, code: u16, request: SessionRequest) -> Result<Option<Reply>, Error> {
        match (self.ask(request).await, &mut self.session) {
            (Err(error), _) if error.channel_code() != Some(code) => Err(error),
            (Err(_), Session::Local(session)) => session.reopen().await.map(|()| None),
            (Err(_), Session::Remote(connection)) => connection.reopen_channel().await.map(|()| None),
            (outcome, _) => outcome.map(Some),
        }
    }

    /// Declares a durable queue, unless one has the name, whatever its arguments.
    pub async fn ensure_queue(&mut self, name: &Name, arguments: &Arguments) -> Result<(), Error> {
        if self.ask_unless(Error::NOT_FOUND, find_queue(name)).await?.is_none() {
            let (name, arguments) = (name.clone(), arguments.clone());
            let declaration = QueueDeclaration { name, durable: true, arguments, ..Default::default() };
            self.ask(SessionRequest::DeclareQueue(declaration.into())).await?;
        }
        Ok(())
    }

    /// `source` can be `Local` only if this peer is local too.
    pub fn forward(&mut self, publish: StoredPublish, source: LinkSource) -> Result<(), Error> {
        if let Session::Local(session) = &self.session {
            session.check_size(&publish.message.envelope())?;
        }
        match (&mut self.session, source) {
            (Session::Remote(connection), LinkSource::Remote(id)) => connection.publish(&publish, id),
            (Session::Amqp10(connection), _) => {
                connection.publish(&publish);
                Ok(())
            }
            _ => self.request(SessionRequest::Link(LinkRequest::Forward(publish, source).into())),
        }
    }

    pub fn flush(&mut self) {
        match &mut self.session {
            Session::Local(session) => session.flush(),
            Session::Remote(connection) => connection.flush(),
            Session::Amqp10(connection) => connection.flush(),
        }
    }

    pub async fn next_events(&mut self) -> Result<Vec<Event>, Error> {
        match &mut self.session {
            Session::Local(session) => session.next_events().await,
            Session::Remote(connection) => connection.next_events().await,
            Session::Amqp10(connection) => connection.next_events().await,
        }
    }

    pub async fn close(self) {
        match self.session {
            Session::Local(mut session) => session.flush(),
            Session::Remote(connection) => connection.close().await,
            Session::Amqp10(connection) => connection.close().await,
        }
    }
}

/// Whether the two lists name a virtual host of one broker, whatever their logins.
pub(crate) fn shares_uri(these: &[Uri], those: &[Uri]) -> bool {
    let place = |uri: &Uri| (uri.host.clone(), uri.port, uri.vhost.clone());
    these.iter().any(|one| those.iter().any(|other| place(one) == place(other)))
}

pub(crate) fn find_queue(name: &Name) -> SessionRequest {
    SessionRequest::FindQueue(QueueRef::Named(name.clone()))
}

/// A short name for something of a link's, which is the same at each start, and which no other broker's link has.
pub(crate) fn unique_name(cluster_id: &str, link: &LinkName, part: &str) -> String {
    link.digest([cluster_id, part])
}
