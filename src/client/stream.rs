//! A socket, with or without TLS, on which every wait has a deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use crate::clock::Clock;
use crate::config::Address;
use crate::peers::{not_kafka, permanent_error};

const MAX_RESPONSE_BYTES: u32 = 100 << 20;

pub(super) struct Stream {
    socket: TcpStream,
    tls: Option<ClientConnection>,
    clock: Clock,
}

impl Stream {
    /// Connects to the first of the host's addresses that accepts. The TLS handshake happens during the first exchange.
    pub fn open(
        address: &Address,
        tls: Option<&Arc<ClientConfig>>,
        deadline: Instant,
        clock: Clock,
    ) -> io::Result<Self> {
        let host = if address.host.is_empty() { "localhost" } else { &address.host };
        let socket = connect(host, address.port, deadline, &clock)?;
        socket.set_nodelay(true)?;
        let session = |config: &Arc<ClientConfig>| {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            ClientConnection::new(config.clone(), name).map_err(io::Error::other)
        };
        Ok(Self { socket, tls: tls.map(session).transpose()?, clock })
    }

    /// Sends a frame, and reads one.
    pub fn exchange(&mut self, frame: &[u8], deadline: Instant) -> io::Result<Bytes> {
        let mut socket = DeadlineSocket { stream: &self.socket, deadline, clock: &self.clock };
        match &mut self.tls {
            Some(session) => exchange(&mut rustls::Stream::new(session, &mut socket), frame)
                .map_err(|error| if session.is_handshaking() { explain_hang_up(error) } else { error }),
            None => exchange(&mut socket, frame),
        }
    }
}

/// A listener without TLS takes the handshake for a malformed request, and closes the connection. So does a broker that
/// is stopping, so this is not a `permanent_error`, which would end the retries.
fn explain_hang_up(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted => {
            io::Error::new(
                ErrorKind::ConnectionAborted,
                "it closed the connection, and may not speak TLS (see security.protocol in --command-config)",
            )
        }
        _ => error,
    }
}

/// Tries the host's addresses in turn, and gives each an equal share of the time that is left.
fn connect(host: &str, port: u16, deadline: Instant, clock: &Clock) -> io::Result<TcpStream> {
    let candidates = Vec::from_iter((host, port).to_socket_addrs()?);
    let mut last_error = ErrorKind::AddrNotAvailable.into();
    for (tried, candidate) in candidates.iter().enumerate() {
        let share = time_left(deadline, clock)? / (candidates.len() - tried) as u32;
        match TcpStream::connect_timeout(candidate, share) {
            Ok(socket) => return Ok(socket),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// Sends a frame and reads the response. The buffer grows as bytes arrive, so that a false size allocates nothing.
fn exchange(stream: &mut (impl Read + Write), frame: &[u8]) -> io::Result<Bytes> {
    stream.write_all(frame)?;
    stream.flush()?;
    let mut start = [0; 4];
    stream.read_exact(&mut start)?;
    let size = u32::from_be_bytes(start);
    if let [0x15, 3, ..] = start {
        return Err(permanent_error(
            "it speaks TLS, so --command-config must set security.protocol to SSL or SASL_SSL",
        ));
    } else if size > MAX_RESPONSE_BYTES {
        return Err(not_kafka(format!("it starts with the bytes \"{}\"", start.escape_ascii())));
    }
    let mut frame = Vec::new();
    if stream.take(size.into()).read_to_end(&mut frame)? < size as usize {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(frame.into())
}

fn time_left(deadline: Instant, clock: &Clock) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(clock.real_instant());
    if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// A socket whose reads and writes share one deadline. A socket's own timeout restarts with each byte, so a slow peer
/// could otherwise hold the tool for ever.
struct DeadlineSocket<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
    clock: &'a Clock,
}

impl Read for DeadlineSocket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(time_left(self.deadline, self.clock)?))?;
        self.stream.read(buffer)
    }
}

impl Write for DeadlineSocket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(time_left(self.deadline, self.clock)?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
