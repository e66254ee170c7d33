//! Sends responses. Small ones are written together, and large ranges of log files go from the file to the socket
//! without passing through our memory, unless they have to be encrypted.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;
use tokio::time::timeout;

use super::connection::CloseReason;
use super::stream::Writer;
use super::tls_session::TlsSession;
use crate::api::{Frame, KafkaApis};
use crate::platform;
use crate::storage::FileSlice;

/// Queued responses are flushed once they reach this size.
const COALESCE_BYTES: usize = 64 * 1024;
/// How much is read at a time where the system cannot send from a file.
const COPY_BYTES: u64 = 256 * 1024;
/// How much is encrypted ahead of the socket: whole TLS records, and few enough to stay in the processor's cache.
const ENCRYPT_BYTES: usize = 7 * 16 * 1024;

pub(super) struct ResponseWriter<'a> {
    socket: WriteHalf<'a>,
    session: Option<&'a TlsSession>,
    pub apis: Arc<KafkaApis>,
    /// How long the socket may stay unwritable before the connection is closed.
    time_limit: Duration,
    bytes: Vec<u8>,
    /// How much of `bytes` has been sent or encrypted.
    sent: usize,
    /// The file ranges still to send, each with the position in `bytes` at which it is inserted.
    files: VecDeque<(usize, FileSlice)>,
    /// Bytes that were read from the first of `files`, and are not yet sent.
    copied: VecDeque<u8>,
    /// The buffer into which file ranges are read to be encrypted.
    scratch: Vec<u8>,
}

impl<'a> ResponseWriter<'a> {
    pub fn new(Writer { socket, session }: Writer<'a>, apis: Arc<KafkaApis>, time_limit: Duration) -> Self {
        Self {
            socket,
            session,
            apis,
            time_limit,
            bytes: Vec::new(),
            sent: 0,
            files: VecDeque::new(),
            copied: VecDeque::new(),
            scratch: Vec::new(),
        }
    }

    /// Queues a response, and counts its request in the metrics.
    pub fn push(&mut self, frame: Frame) {
        if let Some(metrics) = &frame.metrics {
            let shared = &self.apis.shared;
            shared.metrics.count_request(
                metrics.key,
                shared.clock().real_elapsed(metrics.began),
                &metrics.error_codes,
            );
        }
        let start = self.bytes.len();
        self.files.extend(frame.files.into_iter().map(|(position, slice)| (start + position, slice)));
        if start == 0 { self.bytes = frame.bytes } else { self.bytes.extend(frame.bytes) }
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= COALESCE_BYTES || !self.files.is_empty()
    }

    /// Sends everything that is queued. It is safe to cancel, and to call again.
    pub async fn flush(&mut self) -> Result<(), CloseReason> {
        while self.has_more() || self.session.is_some_and(TlsSession::has_unsent) {
            if let Some(resumed) = self.apis.shared.pause() {
                resumed.await;
            }
            match self.send_some().await {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    timeout(self.time_limit, self.socket.writable())
                        .await
                        .or(Err(CloseReason::NotReading(self.time_limit)))??;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                sent => sent?,
            }
        }
        (self.bytes, self.sent, self.copied, self.scratch) = Default::default();
        Ok(())
    }

    fn has_more(&self) -> bool {
        self.sent < self.bytes.len() || !self.files.is_empty()
    }

    async fn encrypt_some(&mut self, session: &TlsSession) -> io::Result<()> {
        let mut room = ENCRYPT_BYTES;
        while room > 0 && self.has_more() {
            let end = self.files.front().map_or(self.bytes.len(), |(position, _)| *position);
            let plaintext = match self.files.front_mut().filter(|_| self.sent == end) {
                Some((_, slice)) => {
                    let size = slice.size.min(room as u64);
                    self.scratch.resize(size as usize, 0);
                    let read = || slice.file.read_at(&mut self.scratch, slice.position);
                    self.apis.shared.gate().read_records(slice.is_cold, read).await?;
                    (slice.position, slice.size) = (slice.position + size, slice.size - size);
                    if slice.size == 0 {
                        self.files.pop_front();
                    }
                    &self.scratch[..]
                }
                None => {
                    let part = &self.bytes[self.sent..end.min(self.sent + room)];
                    self.sent += part.len();
                    part
                }
            };
            session.encrypt(plaintext)?;
            room -= plaintext.len();
        }
        Ok(())
    }

    async fn send_some(&mut self) -> io::Result<()> {
        if let Some(session) = self.session {
            if !session.has_unsent() {
                // Encrypting is slow enough that a fast reader keeps the socket writable, so this task would never
                // yield.
                tokio::task::coop::consume_budget().await;
                self.encrypt_some(session).await?;
            }
            return session.send(self.socket.as_ref());
        }
        let socket: &TcpStream = self.socket.as_ref();
        match self.files.front_mut() {
            None => self.sent += socket.try_write(&self.bytes[self.sent..])?,
            Some((position, _)) if self.sent < *position => {
                let before = &self.bytes[self.sent..*position];
                self.sent += platform::send_more(socket, before)?;
            }
            Some(_) if !self.copied.is_empty() => {
                drop(self.copied.drain(..socket.try_write(self.copied.as_slices().0)?))
            }
            Some((_, slice)) if slice.size == 0 => drop(self.files.pop_front()),
            Some((_, slice)) => {
                let take = || take_from_file(socket, slice, &mut self.copied);
                let taken = self.apis.shared.gate().read_records(slice.is_cold, take).await?;
                (slice.position, slice.size) = (slice.position + taken, slice.size - taken);
            }
        }
        Ok(())
    }
}

/// Sends some of the slice, or else reads some into `copied`. Returns the number of bytes taken.
fn take_from_file(socket: &TcpStream, slice: &FileSlice, copied: &mut VecDeque<u8>) -> io::Result<u64> {
    let sent = slice.file.as_file().map_or(Err(io::ErrorKind::Unsupported.into()), |file| {
        platform::send_file(socket, file, slice.position, slice.size as usize)
    });
    match sent {
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        // Not every operating system or file system supports `sendfile`.
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => {
            *copied = FileSlice { size: slice.size.min(COPY_BYTES), ..slice.clone() }.read()?.into();
            Ok(copied.len() as u64)
        }
        sent => sent.map(|sent| sent as u64),
    }
}
