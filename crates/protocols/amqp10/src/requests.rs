//! The requests for the engine, and what is to be done when each is answered.

use leveret_model::{
    ConnectionRequest, InputList, Map, Operation, Request, RequestHeader, SessionRequest, Token, shrink,
};

use crate::link::LinkId;
use crate::management::Call;
use crate::wire::state::{Report, TransactionId};

/// The token of every publish. Their confirms come in order, so they need none of their own.
pub(crate) const PUBLISH: Token = Token(1);
/// The token of a request by which the protocol reports an error that it has found itself.
pub(crate) const OWN_FAULT: Token = Token(2);
const FIRST_AWAITED: u32 = 3;
/// No session has this number.
pub(crate) const CONNECTION: u16 = 0;

/// What a reply, or a refusal, leads to.
#[derive(Debug)]
pub(crate) enum Awaited {
    Greeting,
    SaslOutcome,
    /// The login has been refused without asking the engine.
    SaslRefusal,
    AmqpHeader,
    Open,
    Close,
    /// The session with this number goes on.
    Step(u16, Step),
    /// The engine's session for a link's direct replies is closed, and its number is free.
    ReplySessionClosed(u16),
}

#[derive(Debug)]
pub(crate) enum Step {
    Begin,
    /// The answer is kept for the step whose request comes next.
    Keep,
    Attach(LinkId, AttachStep),
    Detach(LinkId),
    /// What the session has answered by itself.
    Answers(Vec<Answer>),
    Management(Box<Call>),
    /// With the coordinator link, and the report that settles the discharge.
    Commit(TransactionId, LinkId, Option<Report>),
    End,
}

/// The request that has been answered, of those that attach a link.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AttachStep {
    DeclareTemporaryQueue,
    Bind,
    DescribeQueue,
    OpenReplySession,
    Last,
}

#[derive(Debug)]
pub(crate) enum Answer {
    Disposition(Report),
    SessionFlow,
    /// The link may have something to send: a flow, or messages that have waited for credit.
    Link(LinkId),
    /// The link has messages that its filter has had no time for.
    Filter(LinkId),
    /// The client has opened its window.
    Window,
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    queued: Vec<Request<'static>>,
    awaited: Map<u32, Awaited>,
    last_token: u32,
    /// What the entries of `awaited` take.
    awaited_bytes: usize,
}

impl Awaited {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Step(_, Step::Answers(answers)) => size_of_val(&answers[..]),
                Self::Step(_, Step::Management(call)) => call.bytes(),
                _ => 0,
            }
    }
}

impl Requests {
    pub fn ask_connection(&mut self, request: ConnectionRequest, awaited: Option<Awaited>) {
        let header = self.header(CONNECTION, awaited);
        self.queued.push(Request { header, operation: Operation::Connection(request) });
    }

    /// The request fails alone. Unless it is awaited, nobody hears of that.
    pub fn ask_session(&mut self, number: u16, request: SessionRequest, awaited: Option<Awaited>) {
        let header = RequestHeader { fails_alone: true, ..self.header(number, awaited) };
        self.push(header, request);
    }

    #[inline]
    pub fn push(&mut self, header: RequestHeader, request: SessionRequest) {
        self.queued.push(Request { header, operation: Operation::Session(request) });
    }

    pub fn push_request(&mut self, request: Request<'static>) {
        self.queued.push(request);
    }

    fn header(&mut self, session: u16, awaited: Option<Awaited>) -> RequestHeader {
        let Some(awaited) = awaited else { return RequestHeader { session, ..RequestHeader::default() } };
        self.last_token = self.last_token.wrapping_add(1).max(FIRST_AWAITED);
        self.awaited_bytes += awaited.bytes();
        self.awaited.insert(self.last_token, awaited);
        RequestHeader { session, token: Token(self.last_token), wants_reply: true, fails_alone: false }
    }

    pub fn take_awaited(&mut self, token: Token) -> Option<Awaited> {
        let awaited = self.awaited.remove(&token.0)?;
        self.awaited_bytes -= awaited.bytes();
        shrink(&mut self.awaited);
        Some(awaited)
    }

    /// The engine does not answer the requests of a session that it has closed, but for its `Close`.
    pub fn forget_steps(&mut self, session: u16) {
        let is_unanswered = |_: &u32, awaited: &mut Awaited| matches!(awaited, Awaited::Step(number, step) if *number == session && !matches!(step, Step::End));
        self.awaited_bytes -= self.awaited.extract_if(is_unanswered).map(|(_, it)| it.bytes()).sum::<usize>();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    #[inline]
    pub fn move_to(&mut self, inputs: &mut InputList) {
        if !self.is_empty() {
            std::mem::take(&mut self.queued).into_iter().for_each(|request| inputs.push(request));
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.awaited_bytes
    }
}
