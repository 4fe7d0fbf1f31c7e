//! The requests from one read, and the tokens by which their replies and errors are recognised.

use leveret_model::{
    ConnectionRequest, DeliveryTag, Disposition, InputList, Publish, RequestHeader, SessionRequest, TagRange,
    Time, Token,
};

/// The connection's only session, until it fails.
pub(crate) const SESSION: u16 = 1;

/// Publishes can form a run only if they have the same token.
pub(crate) const PUBLISH: Token = Token(1);
pub(crate) const OPEN_VHOST: Token = Token(2);
pub(crate) const REPLY_QUEUE: Token = Token(3);
pub(crate) const OWN_ERROR: Token = Token(4);
pub(crate) const DISCONNECT: Token = Token(5);

/// Tells a frame from the others that still wait for the engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameNumber(u32);

impl FrameNumber {
    const OF_FRAME: u32 = 1 << 31;
    const IS_LAST: u32 = 1 << 30;

    #[must_use]
    pub fn next(self) -> Self {
        Self((self.0 + 1) % Self::IS_LAST)
    }

    /// The frame that has made a request with this token.
    pub fn of(token: Token) -> Option<Self> {
        (token.0 & Self::OF_FRAME != 0).then_some(Self(token.0 % Self::IS_LAST))
    }

    /// The frame that is done with the reply to this token.
    pub fn finished_by(token: Token) -> Option<Self> {
        Self::of(token).filter(|_| token.0 & Self::IS_LAST != 0)
    }

    fn token(self, is_last: bool) -> Token {
        Token(Self::OF_FRAME | if is_last { Self::IS_LAST } else { 0 } | self.0)
    }
}

pub(crate) fn header(session: u16, token: Token, wants_reply: bool) -> RequestHeader {
    RequestHeader { session, token, wants_reply, fails_alone: false }
}

/// It joins settlements in a row into one request, so it must be finished.
pub(crate) struct Requests<'a> {
    inputs: &'a mut InputList,
    now: Time,
    /// The frame that is being handled.
    pub frame: FrameNumber,
    settled_through: Option<(DeliveryTag, Disposition)>,
}

impl<'a> Requests<'a> {
    pub fn new(inputs: &'a mut InputList, now: Time) -> Self {
        Self { inputs, now, frame: FrameNumber::default(), settled_through: None }
    }

    pub fn push(&mut self, request: SessionRequest) {
        self.push_with(header(SESSION, self.frame.token(false), false), request);
    }

    /// For a request whose reply is needed, and that is not its frame's last.
    pub fn ask(&mut self, request: SessionRequest) {
        self.push_with(header(SESSION, self.frame.token(false), true), request);
    }

    /// The frame's last request. Its reply brings the frame's receipt or error.
    pub fn conclude(&mut self, request: SessionRequest, wants_reply: bool) {
        self.push_with(header(SESSION, self.frame.token(true), wants_reply), request);
    }

    pub fn push_with(&mut self, header: RequestHeader, request: SessionRequest) {
        self.finish();
        self.inputs.push_to_session(header, request);
    }

    pub fn push_to_connection(&mut self, token: Token, wants_reply: bool, request: ConnectionRequest) {
        self.finish();
        self.inputs.push_to_connection(header(0, token, wants_reply), request);
    }

    #[inline]
    pub fn publish(&mut self, publish: &Publish<'_>) {
        self.finish();
        self.inputs.publish(header(SESSION, PUBLISH, false), publish, self.now);
    }

    pub fn settle_one(&mut self, tag: DeliveryTag, disposition: Disposition) {
        self.push(SessionRequest::Settle(TagRange::One(tag), disposition));
    }

    #[inline]
    pub fn settle_through(&mut self, tag: DeliveryTag, disposition: Disposition) {
        if self.settled_through.is_some_and(|(_, earlier)| earlier != disposition) {
            self.finish();
        }
        self.settled_through = Some((tag, disposition));
    }

    #[inline]
    pub fn finish(&mut self) {
        if let Some((tag, disposition)) = self.settled_through.take() {
            let request = SessionRequest::Settle(TagRange::Through(tag), disposition);
            self.inputs.push_to_session(header(SESSION, Token::default(), false), request);
        }
    }
}
