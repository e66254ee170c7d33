//! One blocking connection to a broker. Every wait has a deadline, and no size in an answer is believed.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, VersionRange};

use super::{Attempt, Failure};
use crate::config::Address;
use crate::wire::{decode, own};

const MAX_RESPONSE_BYTES: u32 = 100 << 20;
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(in crate::cli) struct Settings {
    pub client_id: String,
    /// For reaching a broker and hearing its versions.
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    /// Whether to keep trying an address where nothing listens yet.
    pub waits_for_start: bool,
}

pub(in crate::cli) struct Connection {
    stream: TcpStream,
    address: Address,
    settings: Settings,
    apis: Vec<ApiVersion>,
    correlation_id: i32,
}

impl Connection {
    /// The first of these to answer. Each is tried on a thread, since looking up a name has no timeout.
    pub fn to_any(addresses: &[Address], settings: &Settings) -> Attempt<Self> {
        let deadline = Instant::now() + settings.connect_timeout;
        let (sender, results) = mpsc::channel();
        for (index, address) in addresses.iter().cloned().enumerate() {
            let (sender, settings) = (sender.clone(), settings.clone());
            let keep_trying = move || {
                loop {
                    let result = Self::open(&address, &settings, deadline);
                    let again = result.as_ref().is_err_and(|error| error.kind() != ErrorKind::InvalidData)
                        && settings.waits_for_start
                        && Instant::now() + 2 * RETRY_PAUSE < deadline;
                    if sender.send((index, result)).is_err() || !again {
                        return;
                    }
                    thread::sleep(RETRY_PAUSE);
                }
            };
            let spawned = thread::Builder::new().spawn(keep_trying);
            spawned.map_err(|error| Failure::NoAnswer(format!("cannot start a thread: {error}")))?;
        }
        drop(sender);
        let mut causes = vec![cause(&ErrorKind::TimedOut.into()); addresses.len()];
        while let Ok((index, result)) =
            results.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            match result {
                Ok(connection) => return Ok(connection),
                Err(error) => causes[index] = cause(&error),
            }
        }
        let each = addresses.iter().zip(causes).map(|(address, cause)| format!("{address}: {cause}"));
        Err(Failure::NoAnswer(format!("cannot reach a broker at {}", Vec::from_iter(each).join("; "))))
    }

    fn open(address: &Address, settings: &Settings, deadline: Instant) -> io::Result<Self> {
        let host = if address.host.is_empty() { "localhost" } else { &address.host };
        let candidates = Vec::from_iter((host, address.port).to_socket_addrs()?);
        let mut stream = Err(ErrorKind::AddrNotAvailable.into());
        for (tried, candidate) in candidates.iter().enumerate() {
            let share = time_left(deadline)? / (candidates.len() - tried) as u32;
            stream = stream.or_else(|_: io::Error| TcpStream::connect_timeout(candidate, share));
        }
        let (address, settings) = (address.clone(), settings.clone());
        let mut connection = Self { stream: stream?, address, settings, apis: Vec::new(), correlation_id: 0 };
        // Every broker takes version 0.
        connection.apis = connection.exchange(0, &ApiVersionsRequest::default(), deadline)?.api_keys;
        Ok(connection)
    }

    /// The newest version that both sides speak.
    pub fn version<R: Request>(&self) -> Option<i16> {
        let (min, max) = match ApiKey::try_from(R::KEY) {
            // Older versions create the topics that they are asked about, or cannot ask for all.
            Ok(ApiKey::Metadata) => (4, R::VERSIONS.max),
            // Newer versions move the fields that we fill in.
            Ok(ApiKey::FindCoordinator) => (0, 3),
            Ok(ApiKey::OffsetFetch) => (2, 7),
            Ok(ApiKey::DeleteTopics) => (1, 5),
            _ => (R::VERSIONS.min, R::VERSIONS.max),
        };
        let theirs = self.apis.iter().find(|api| api.api_key == R::KEY)?;
        let shared = VersionRange { min: min.max(theirs.min_version), max: max.min(theirs.max_version) };
        (!shared.is_empty()).then_some(shared.max)
    }

    pub fn call<R: Request>(&mut self, request: &R) -> Attempt<R::Response> {
        let deadline = Instant::now() + self.settings.request_timeout;
        let answer = match self.version::<R>() {
            Some(version) => self.exchange(version, request, deadline),
            None => Err(io::Error::other("it has no version of that request in common with us")),
        };
        answer.map_err(|error| {
            let api = ApiKey::try_from(R::KEY).map(|api| format!("{api:?}")).unwrap_or_default();
            Failure::NoAnswer(format!("{api} failed at {}: {}", self.address, cause(&error)))
        })
    }

    fn exchange<R: Request>(
        &mut self,
        version: i16,
        request: &R,
        deadline: Instant,
    ) -> io::Result<R::Response> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(own(&self.settings.client_id)));
        let mut frame = vec![0; 4];
        header.encode(&mut frame, R::header_version(version)).map_err(io::Error::other)?;
        request.encode(&mut frame, version).map_err(io::Error::other)?;
        let size = i32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        let mut stream = Timed { stream: &self.stream, deadline };
        stream.write_all(&frame)?;

        let mut answer = read_frame(&mut stream)?;
        let header: ResponseHeader =
            decode(&mut answer, R::Response::header_version(version)).map_err(not_kafka)?;
        if header.correlation_id != self.correlation_id {
            return Err(not_kafka("it answers another request"));
        }
        decode(&mut answer, version).map_err(not_kafka)
    }
}

/// The buffer grows as the bytes arrive.
fn read_frame(stream: &mut impl Read) -> io::Result<Bytes> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let size = u32::from_be_bytes(size);
    if size > MAX_RESPONSE_BYTES {
        return Err(not_kafka(format!("it starts with the bytes \"{}\"", size.to_be_bytes().escape_ascii())));
    }
    let mut frame = Vec::new();
    if stream.take(size.into()).read_to_end(&mut frame)? < size as usize {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(frame.into())
}

fn not_kafka(why: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the answer is not plaintext Kafka ({why})"))
}

fn cause(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => "no answer in time".into(),
        ErrorKind::UnexpectedEof => "it closed the connection".into(),
        _ => error.to_string(),
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// A socket's own timeout starts again with each byte, so a slow peer could hold us for ever.
struct Timed<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(time_left(self.deadline)?))?;
        self.stream.read(buffer)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(time_left(self.deadline)?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
