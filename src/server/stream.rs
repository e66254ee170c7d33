//! A Kafka connection's bytes, plain or under TLS.
//!
//! After the handshake we drive rustls ourselves. That lets a system call carry many records, and lets the
//! reader wait for plaintext without a buffer to put it in.

use std::io::{self, BufRead, IoSlice, Write};

use bytes::{Buf, BufMut, BytesMut};
use parking_lot::Mutex;
use rustls::ServerConnection;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio_rustls::server::TlsStream;

/// Below the size at which allocators map and unmap memory for each allocation.
const CIPHERTEXT_BYTES: usize = 120 * 1024;

pub(super) struct Stream {
    socket: TcpStream,
    session: Option<Box<Session>>,
}

/// The two halves of a connection share it, within one task, so the lock is never waited for.
pub(super) struct Session(Mutex<ServerConnection>);

pub(super) struct Reader<'a> {
    socket: ReadHalf<'a>,
    session: Option<&'a Session>,
    /// Read, and not yet given to the session.
    ciphertext: BytesMut,
}

pub(super) struct Writer<'a> {
    pub socket: WriteHalf<'a>,
    pub session: Option<&'a Session>,
}

impl Stream {
    pub fn plain(socket: TcpStream) -> Self {
        Self { socket, session: None }
    }

    pub fn secured(stream: TlsStream<TcpStream>) -> Self {
        let (socket, mut session) = stream.into_inner();
        // The outbox bounds what it encrypts ahead.
        session.set_buffer_limit(None);
        Self { socket, session: Some(Box::new(Session(session.into()))) }
    }

    pub fn split(&mut self) -> (Reader<'_>, Writer<'_>) {
        let ((reading, writing), session) = (self.socket.split(), self.session.as_deref());
        (
            Reader { socket: reading, session, ciphertext: BytesMut::new() },
            Writer { socket: writing, session },
        )
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(session) = &self.session {
            session.0.lock().send_close_notify();
            let _ = session.send(&self.socket);
        }
    }
}

impl Reader<'_> {
    /// Waits, with no buffer, until there may be something to read. It may be dropped at any point.
    pub async fn readable(&mut self) -> io::Result<()> {
        let Some(session) = self.session else { return self.socket.readable().await };
        while !decrypt(&mut session.0.lock(), &mut self.ciphertext)? {
            self.socket.readable().await?;
            self.ciphertext.reserve(CIPHERTEXT_BYTES);
            if self.socket.read_buf(&mut self.ciphertext).await? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Reads into the room that `buffer` has, and returns 0 at the end. It may be dropped at any point.
    pub async fn read_buf(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        let Some(session) = self.session else { return self.socket.read_buf(buffer).await };
        self.readable().await?;
        let (mut session, room, mut read) = (session.0.lock(), buffer.chunk_mut().len(), 0);
        while read < room && decrypt(&mut session, &mut self.ciphertext)? {
            let mut reader = session.reader();
            let plaintext = reader.fill_buf()?;
            let size = plaintext.len().min(room - read);
            if size == 0 {
                break;
            }
            buffer.extend_from_slice(&plaintext[..size]);
            reader.consume(size);
            read += size;
        }
        Ok(read)
    }
}

/// Feeds the session until it has plaintext or has been closed, and tells whether it came to that.
fn decrypt(session: &mut ServerConnection, ciphertext: &mut BytesMut) -> io::Result<bool> {
    while session.wants_read() && !ciphertext.is_empty() {
        let taken = session.read_tls(&mut &ciphertext[..])?;
        ciphertext.advance(taken);
        session.process_new_packets().map_err(io::Error::other)?;
    }
    if ciphertext.is_empty() {
        *ciphertext = BytesMut::new();
    }
    Ok(!session.wants_read())
}

impl Session {
    pub fn encrypt(&self, plaintext: &[u8]) -> io::Result<()> {
        self.0.lock().writer().write_all(plaintext)
    }

    pub fn has_unsent(&self) -> bool {
        self.0.lock().wants_write()
    }

    /// Sends some of what has been encrypted, without waiting.
    pub fn send(&self, socket: &TcpStream) -> io::Result<()> {
        self.0.lock().write_tls(&mut WithoutWaiting(socket)).map(drop)
    }
}

struct WithoutWaiting<'a>(&'a TcpStream);

impl Write for WithoutWaiting<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
