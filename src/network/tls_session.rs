//! A Kafka connection's TLS session, after its handshake.
//!
//! We drive rustls ourselves. That lets one system call carry many TLS records, and lets the reader wait for plaintext
//! without a buffer to put it in.

use std::io::{self, BufRead, IoSlice, Write};

use bytes::{Buf, BufMut, BytesMut};
use parking_lot::Mutex;
use rustls::ServerConnection;
use tokio::net::TcpStream;

/// A connection's reader and writer share the session within one task, so its lock is never contended.
pub(super) struct TlsSession(Mutex<ServerConnection>);

impl TlsSession {
    pub fn new(mut session: ServerConnection) -> Self {
        // `ResponseWriter` bounds how much it encrypts ahead of the socket.
        session.set_buffer_limit(None);
        Self(session.into())
    }

    /// Consumes `ciphertext` until there is plaintext or the client has closed the session. Returns false if more
    /// ciphertext is needed first.
    pub fn decrypt(&self, ciphertext: &mut BytesMut) -> io::Result<bool> {
        decrypt(&mut self.0.lock(), ciphertext)
    }

    /// Decrypts into the spare capacity of `buffer`, and returns the number of bytes added.
    pub fn read(&self, ciphertext: &mut BytesMut, buffer: &mut BytesMut) -> io::Result<usize> {
        let (mut session, room, mut read) = (self.0.lock(), buffer.chunk_mut().len(), 0);
        while read < room && decrypt(&mut session, ciphertext)? {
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

    /// Sends TLS's `close_notify`, if that can be done without waiting.
    pub fn close(&self, socket: &TcpStream) {
        self.0.lock().send_close_notify();
        let _ = self.send(socket);
    }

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

/// Lets rustls write to a tokio socket. A full socket gives `WouldBlock`.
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
