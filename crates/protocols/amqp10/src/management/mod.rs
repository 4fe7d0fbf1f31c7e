//! The management node, through which RabbitMQ's clients declare queues, exchanges and bindings. A request is HTTP in
//! a message: its method is the `subject`, and its path is the `to`. A response has the status as its `subject`.

mod bindings;
mod request;
mod response;

use leveret_convert::amqp10::{List, Value, Writer};
use leveret_model::{BindingRequest, Error, ErrorKind, Name, Reply, SessionRequest, text};

use self::response::Content;
use crate::fault::is_limit;
use crate::link::LinkId;
use crate::session::Response;

/// What the engine is asked.
#[derive(Debug)]
pub(crate) enum Plan<'a> {
    One(SessionRequest),
    /// The second does not wait for the answer to the first, so no later request comes between them.
    Two(SessionRequest, SessionRequest),
    NewSecret(&'a [u8]),
}

#[derive(Debug)]
pub(crate) enum Progress {
    Next(SessionRequest),
    /// The response, as an encoded message.
    Done(Vec<u8>),
}

#[derive(Debug)]
struct Refusal {
    status: u16,
    reason: String,
}

impl Refusal {
    fn bad_request(reason: impl Into<String>) -> Self {
        Self { status: 400, reason: reason.into() }
    }

    fn forbidden(reason: impl Into<String>) -> Self {
        Self { status: 403, reason: reason.into() }
    }
}

/// What the engine's answer is to be turned into.
#[derive(Debug)]
enum Operation {
    Refused(Refusal),
    GetQueue(Name),
    PutQueue,
    PurgeQueue,
    DeleteQueue,
    PutExchange,
    /// Its response has no content.
    Change,
    GetBindings(BindingRequest),
    /// The binding is the one whose arguments have this digest.
    FindAndUnbind(BindingRequest, String),
}

/// A request that has not been answered yet.
#[derive(Debug)]
pub(crate) struct Call {
    /// That for the response.
    pub link: LinkId,
    /// As it is encoded.
    message_id: Vec<u8>,
    operation: Operation,
}

impl Call {
    pub fn new<'a>(link: LinkId, properties: List<'_>, body: Value<'a>, vhost: &Name) -> (Self, Plan<'a>) {
        let [id, _, to, subject] = properties.fields();
        let mut message_id = Vec::new();
        Writer::new(&mut message_id).value(id);
        let (method, target) = (subject.as_text().unwrap_or_default(), to.as_text().unwrap_or_default());
        let (operation, plan) = request::parse(method, target, body, vhost)
            .unwrap_or_else(|refusal| (Operation::Refused(refusal), Plan::One(SessionRequest::Echo)));
        (Self { link, message_id, operation }, plan)
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.message_id.len()
            + match &self.operation {
                Operation::Refused(refusal) => refusal.reason.len(),
                Operation::FindAndUnbind(_, digest) => digest.len(),
                _ => 0,
            }
    }

    /// `first` is the answer to the first of two requests.
    pub fn on_response(
        &mut self,
        first: Option<&Result<Reply, Error>>,
        last: Response<'_>,
        vhost: &Name,
    ) -> Progress {
        let refusal;
        let (status, content) = match (&self.operation, first, last) {
            (Operation::Refused(refusal), ..) => (refusal.status, Content::Reason(&refusal.reason)),
            (_, Some(Err(error)), _) | (_, _, Err(error)) => {
                refusal = self.refusal(error, vhost);
                (refusal.status, Content::Reason(&refusal.reason))
            }
            (_, Some(Ok(Reply::Queue { is_new: true, .. })), Ok(Reply::QueueDescription(queue))) => {
                (201, Content::Queue(queue))
            }
            (_, _, Ok(Reply::QueueDescription(queue))) => (200, Content::Queue(queue)),
            (_, _, Ok(&Reply::Count(count))) => (200, Content::MessageCount(count)),
            (Operation::GetBindings(ends), _, Ok(Reply::Bindings(all))) => {
                (200, Content::Bindings(ends, all))
            }
            (Operation::FindAndUnbind(ends, digest), _, Ok(Reply::Bindings(all))) => {
                match all.iter().find(|arguments| bindings::digest(arguments) == *digest) {
                    None => (204, Content::None),
                    Some(arguments) => {
                        let binding = BindingRequest { arguments: arguments.clone(), ..ends.clone() };
                        self.operation = Operation::Change;
                        return Progress::Next(SessionRequest::Unbind(binding.into()));
                    }
                }
            }
            _ => (204, Content::None),
        };
        Progress::Done(response::encode(status, &self.message_id, content))
    }

    fn refusal(&self, error: &Error, vhost: &Name) -> Refusal {
        let status = match (&self.operation, error.kind) {
            (Operation::GetQueue(name), ErrorKind::NotFound) => {
                let reason = format!("queue '{}' in vhost '{vhost}' not found", text(name));
                return Refusal { status: 404, reason };
            }
            (_, ErrorKind::AccessRefused) => 403,
            _ if is_limit(error) => 403,
            (Operation::PurgeQueue, ErrorKind::NotFound) => 404,
            (Operation::PutQueue, ErrorKind::PreconditionFailed) => 409,
            (Operation::PutExchange, ErrorKind::PreconditionFailed)
                if error.reason.starts_with("inequivalent") =>
            {
                409
            }
            _ => 400,
        };
        Refusal { status, reason: error.reason.clone() }
    }
}
