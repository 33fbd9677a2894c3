//! Streams the output of a long-running shell command.
//!
//! adb_client cannot do this: its socket has no read timeout, and cannot be closed while the
//! command is silent.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use super::{AdbDevice, AdbError};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// A socket rejects a timeout of zero.
const MIN_READ_TIMEOUT: Duration = Duration::from_millis(1);
const READ_BUFFER_LENGTH: usize = 1 << 16;
/// adb's maximum payload length.
const MAX_PACKET_LENGTH: usize = 1 << 20;
const MAX_STDERR_LENGTH: usize = 1024;

// The packet types of the shell protocol, version 2.
const PACKET_STDOUT: u8 = 1;
const PACKET_STDERR: u8 = 2;
const PACKET_EXIT: u8 = 3;

/// What the command's standard streams are connected to.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum ShellMode {
    /// Pipes, which preserve binary data.
    Raw,
    /// A terminal, so that output is line-buffered. It merges standard error into the output.
    Pty,
}

/// A running command. Dropping it closes the socket, so that adbd sends the command SIGHUP.
pub(super) struct ShellStream {
    socket: TcpStream,
    program: &'static str,
    /// Received bytes, from the start of a packet.
    received: Vec<u8>,
    stderr: Vec<u8>,
}

impl ShellStream {
    pub fn open(
        device: &AdbDevice,
        mode: ShellMode,
        program: &'static str,
        arguments: &str,
    ) -> Result<Self, AdbError> {
        let address = device.server.0;
        let socket = TcpStream::connect_timeout(&address.into(), HANDSHAKE_TIMEOUT)
            .map_err(|_| AdbError::NoServer(address))?;
        socket.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let mut stream = Self { socket, program, received: Vec::new(), stderr: Vec::new() };
        stream.send_request(&format!("host:transport:{}", device.serial))?;
        // With `exec`, the signal reaches the program instead of its shell.
        stream.send_request(&format!("shell,v2,{mode}:exec {program} {arguments}"))?;
        Ok(stream)
    }

    fn send_request(&mut self, request: &str) -> Result<(), AdbError> {
        self.socket.write_all(format!("{:04x}{request}", request.len()).as_bytes())?;
        if self.read_text(4)? == "OKAY" {
            return Ok(());
        }
        let length = u64::from_str_radix(&self.read_text(4)?, 16).unwrap_or(0);
        let message = self.read_text(length)?.lines().next().unwrap_or("no response").into();
        Err(AdbError::RequestRejected { message })
    }

    fn read_text(&mut self, length: u64) -> io::Result<String> {
        io::read_to_string((&self.socket).take(length))
    }

    /// Returns the next chunk of standard output, or `None` if there is none within `timeout`.
    ///
    /// The command's exit is an error.
    pub fn read_output(&mut self, timeout: Duration) -> Result<Option<Vec<u8>>, AdbError> {
        let deadline = Instant::now() + timeout;
        loop {
            match self.take_packet()? {
                Some((PACKET_STDOUT, payload)) => return Ok(Some(payload)),
                Some((PACKET_STDERR, payload)) => {
                    self.stderr.extend(payload);
                    self.stderr.truncate(MAX_STDERR_LENGTH);
                }
                Some((PACKET_EXIT, payload)) => {
                    return Err(AdbError::CommandExited {
                        program: self.program,
                        status: payload.first().copied().unwrap_or_default(),
                        stderr: String::from_utf8_lossy(&self.stderr).trim().into(),
                    });
                }
                Some(_) => {}
                None if self.receive_bytes(deadline)? => {}
                None => return Ok(None),
            }
        }
    }

    /// Whether a packet has arrived only in part, so that more output is certain to follow.
    pub fn has_partial_packet(&self) -> bool {
        !self.received.is_empty()
    }

    /// Removes the first packet, and returns its type and its payload.
    fn take_packet(&mut self) -> Result<Option<(u8, Vec<u8>)>, AdbError> {
        let Some((&[packet_type, length @ ..], rest)) = self.received.split_first_chunk::<5>()
        else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_PACKET_LENGTH {
            let message = format!("invalid packet length {length}");
            return Err(AdbError::ConnectionLost { message });
        }
        let Some((payload, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        let payload = payload.to_vec();
        self.received = rest.to_vec();
        Ok(Some((packet_type, payload)))
    }

    /// Returns false if nothing arrives before `deadline`.
    fn receive_bytes(&mut self, deadline: Instant) -> Result<bool, AdbError> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        // A socket timeout is rounded up to the scheduler's tick, which would delay each frame.
        self.socket.set_nonblocking(timeout.is_zero())?;
        self.socket.set_read_timeout(Some(timeout.max(MIN_READ_TIMEOUT)))?;
        let mut buffer = [0; READ_BUFFER_LENGTH];
        match self.socket.read(&mut buffer) {
            Ok(0) => Err(AdbError::ConnectionLost { message: "the connection closed".into() }),
            Ok(length) => {
                self.received.extend_from_slice(&buffer[..length]);
                Ok(true)
            }
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut => Ok(false),
                ErrorKind::Interrupted => Ok(true),
                _ => Err(error.into()),
            },
        }
    }
}
