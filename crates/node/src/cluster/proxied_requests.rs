//! The queue of HTTP requests that other nodes proxy to this one, from which the HTTP server takes them.

use std::net::SocketAddr;

use leveret_replication::PeerSocket;
use tokio::sync::{Mutex, mpsc};

/// A connection with one request, and its client's address. The address is `None` for a client of the other
/// node's control socket.
type ProxiedRequest = (PeerSocket, Option<SocketAddr>);

pub struct ProxiedRequests {
    sender: mpsc::UnboundedSender<ProxiedRequest>,
    receiver: Mutex<mpsc::UnboundedReceiver<ProxiedRequest>>,
}

impl Default for ProxiedRequests {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: receiver.into() }
    }
}

impl ProxiedRequests {
    pub(super) fn push(&self, request: ProxiedRequest) {
        drop(self.sender.send(request));
    }

    pub async fn next(&self) -> ProxiedRequest {
        self.receiver.lock().await.recv().await.expect("the sender lives as long as the receiver")
    }
}
