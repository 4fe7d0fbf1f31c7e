//! Makes the engine's requests, and remembers what each reply is the answer to.

use std::collections::VecDeque;

use leveret_model::{
    ConnectionRequest, Input, Operation, Request, RequestHeader, SessionRequest, StreamRequest, Token,
};

use crate::frame::{Code, Key};

/// A connection's only session.
const SESSION: u16 = 1;
/// A credit is answered only if it is refused, so its token has all that the answer needs: this, and the subscription.
const CREDIT_TOKEN: u32 = 1 << 31;

/// A client's request, as its response names it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallId {
    pub key: Key,
    pub correlation_id: u32,
}

/// What the client is to be sent when a reply comes.
#[derive(Debug)]
pub(crate) enum Answer {
    /// The response that the reply amounts to.
    Response(CallId),
    Refusal(CallId, Code),
    CreditRefusal {
        subscription: u8,
    },
    PublishErrors {
        publisher: u8,
        errors: Vec<(u64, Code)>,
    },
}

impl Answer {
    fn bytes(&self) -> usize {
        size_of::<(Token, Self)>()
            + if let Self::PublishErrors { errors, .. } = self { size_of_val(&errors[..]) } else { 0 }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    inputs: Vec<Input<'static>>,
    /// In the order of their requests, which is that of the replies.
    awaited: VecDeque<(Token, Answer)>,
    awaited_bytes: usize,
    last_token: u32,
    has_session: bool,
}

impl Requests {
    /// What the engine is to be given since the last call.
    pub fn take(&mut self) -> Vec<Input<'static>> {
        std::mem::take(&mut self.inputs)
    }

    pub fn held_bytes(&self) -> usize {
        self.awaited_bytes
    }

    pub fn send_to_connection(&mut self, request: ConnectionRequest, answer: Option<Answer>) {
        let token = answer.map(|answer| self.expect(answer));
        self.push(0, token, Operation::Connection(request));
    }

    pub fn send_to_stream(&mut self, request: StreamRequest, answer: Option<Answer>) {
        self.send_to_session(SessionRequest::Stream(request.into()), answer);
    }

    /// Has an answer of the protocol's own sent in its place among the engine's.
    pub fn echo(&mut self, answer: Answer) {
        self.send_to_session(SessionRequest::Echo, Some(answer));
    }

    /// The session opens with its first request. Until then, a cluster's next leader can run the handshake again.
    fn send_to_session(&mut self, request: SessionRequest, answer: Option<Answer>) {
        if !std::mem::replace(&mut self.has_session, true) {
            self.push(SESSION, None, Operation::Session(SessionRequest::Open));
            self.push(SESSION, None, Operation::Session(SessionRequest::EnableConfirms));
        }
        let token = answer.map(|answer| self.expect(answer));
        self.push(SESSION, token, Operation::Session(request));
    }

    fn push(&mut self, session: u16, token: Option<Token>, operation: Operation<'static>) {
        let header = RequestHeader {
            session,
            token: token.unwrap_or_default(),
            wants_reply: token.is_some(),
            fails_alone: false,
        };
        self.inputs.push(Request { header, operation }.into());
    }

    /// No token is the default one, which the engine's own events have.
    fn expect(&mut self, answer: Answer) -> Token {
        if let Answer::CreditRefusal { subscription } = answer {
            return Token(CREDIT_TOKEN | u32::from(subscription));
        }
        self.last_token = self.last_token % (CREDIT_TOKEN - 1) + 1;
        self.awaited_bytes += answer.bytes();
        self.awaited.push_back((Token(self.last_token), answer));
        Token(self.last_token)
    }

    pub fn answer_to(&mut self, token: Token) -> Option<Answer> {
        if token.0 & CREDIT_TOKEN != 0 {
            return Some(Answer::CreditRefusal { subscription: token.0 as u8 });
        }
        self.take_awaited(self.awaited.iter().position(|(awaited, _)| *awaited == token)?)
    }

    /// A gateway without a leader greets a client itself, and does not know the token.
    pub fn answer_to_greeting(&mut self) -> Option<Answer> {
        self.take_awaited(0)
    }

    fn take_awaited(&mut self, index: usize) -> Option<Answer> {
        let (_, answer) = self.awaited.remove(index)?;
        self.awaited_bytes -= answer.bytes();
        if self.awaited.is_empty() {
            self.awaited.shrink_to(16);
        }
        Some(answer)
    }
}
