//! A request that no longer borrows from a read buffer, so that it can wait, or be sent again.

use bytes::BytesMut;
use minicbor::{Decode, Encode};

use crate::publish::StoredPublish;
use crate::request::{ConnectionRequest, Operation, Request, RequestHeader, SessionRequest};

#[derive(Debug, Encode, Decode)]
pub struct StoredRequest {
    #[n(0)]
    header: RequestHeader,
    #[n(1)]
    operation: StoredOperation,
}

#[derive(Debug, Encode, Decode)]
enum StoredOperation {
    #[n(0)]
    Publish(#[n(0)] StoredPublish),
    #[n(1)]
    Session(#[n(0)] SessionRequest),
    #[n(2)]
    Connection(#[n(0)] ConnectionRequest),
}

impl StoredRequest {
    /// A small message is copied to `arena`.
    pub fn new(request: &Request<'_>, arena: &mut BytesMut) -> Self {
        let operation = match &request.operation {
            Operation::Publish(publish) => StoredOperation::Publish(StoredPublish::new(publish, arena)),
            Operation::Session(request) => StoredOperation::Session(request.clone()),
            Operation::Connection(request) => StoredOperation::Connection(request.clone()),
        };
        Self { header: request.header, operation }
    }

    pub fn request(&self) -> Request<'_> {
        let operation = match &self.operation {
            StoredOperation::Publish(stored) => Operation::Publish(stored.publish()),
            StoredOperation::Session(request) => Operation::Session(request.clone()),
            StoredOperation::Connection(request) => Operation::Connection(request.clone()),
        };
        Request { header: self.header, operation }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.operation {
                StoredOperation::Publish(stored) => stored.message.encoded_len(),
                StoredOperation::Session(request) => request.heap_bytes(),
                StoredOperation::Connection(ConnectionRequest::LogIn(login)) => login.bytes(),
                StoredOperation::Connection(ConnectionRequest::Identify { client_properties, .. }) => {
                    2 * client_properties.len()
                }
                StoredOperation::Connection(_) => 0,
            }
    }
}
