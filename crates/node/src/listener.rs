//! Listening sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use leveret_config::SocketOptions;
use socket2::{Domain, Socket, Type};

use crate::Error;

/// A listener that does not block. `[::]` means every interface, with or without IPv6. Accepted
/// sockets inherit the options.
pub(crate) fn listen(address: SocketAddr, options: &SocketOptions) -> Result<TcpListener, Error> {
    match bind(address, options) {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into(), options)
        }
        bound => bound,
    }
    .map_err(|cause| Error::Listen { address, cause })
}

fn bind(address: SocketAddr, options: &SocketOptions) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(options.nodelay)?;
    socket.set_keepalive(options.keepalive)?;
    options.send_buffer_bytes.map(|bytes| socket.set_send_buffer_size(bytes)).transpose()?;
    options.receive_buffer_bytes.map(|bytes| socket.set_recv_buffer_size(bytes)).transpose()?;
    socket.bind(&address.into())?;
    socket.listen(options.backlog.try_into().unwrap_or(i32::MAX))?;
    Ok(socket.into())
}
