//! A connection from CONNECT to DISCONNECT. One request is under way at a time, so all ask for the same receipt.

use anyhow::{Result, ensure};

use super::Connection;
use super::frames::{Frame, write_head};
use crate::session::Session;

const RECEIPT: &str = "done";

impl Connection {
    pub fn open(session: &Session) -> Result<Self> {
        let address = &session.address;
        let mut frame = b"CONNECT\naccept-version:1.2\nheart-beat:0,0\n".to_vec();
        // The headers of this frame have no escapes.
        for (name, value) in
            [("host:", &address.virtual_host), ("login:", &address.user), ("passcode:", &address.password)]
        {
            ensure!(
                !value.iter().any(|byte| b"\n\r\0".contains(byte)),
                "a STOMP login cannot hold a line break"
            );
            frame.extend([name.as_bytes(), value, b"\n"].concat());
        }
        frame.extend_from_slice(b"\n\0");
        let mut connection = Self::connect(session)?;
        connection.transport.out = frame;
        connection.log_in(session, |connection| {
            connection.wait(|frame| if frame == Frame::Connected { Ok(()) } else { Err(frame.unexpected()) })
        })?;
        Ok(connection)
    }

    /// Fails if anything more arrives first, such as a duplicate of the last message.
    pub fn close(mut self) -> Result<()> {
        self.transport.start_blocking()?;
        self.call("DISCONNECT", &[])?;
        self.transport.reset();
        Ok(())
    }

    /// Sends a frame that asks for a receipt.
    pub fn request(&mut self, command: &str, headers: &[(&str, &str)]) {
        write_head(&mut self.transport.out, command, &[headers, &[("receipt", RECEIPT)]].concat());
        self.transport.out.push(0);
    }

    pub fn await_receipt(&mut self) -> Result<()> {
        self.wait(
            |frame| {
                if frame == Frame::Receipt(RECEIPT.as_bytes()) { Ok(()) } else { Err(frame.unexpected()) }
            },
        )
    }

    pub fn call(&mut self, command: &str, headers: &[(&str, &str)]) -> Result<()> {
        self.request(command, headers);
        self.await_receipt()
    }
}
