//! A Kafka connection's bytes, plain or under TLS.

use std::io;

use bytes::BytesMut;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

use super::tls_session::TlsSession;

/// The size of a TLS read. It is below the size at which allocators map and unmap memory for each allocation.
const CIPHERTEXT_BYTES: usize = 120 * 1024;

pub(super) struct Stream {
    socket: TcpStream,
    session: Option<Box<TlsSession>>,
}

pub(super) struct Reader<'a> {
    socket: ReadHalf<'a>,
    session: Option<&'a TlsSession>,
    /// Bytes that were read from the socket, and not yet given to the TLS session.
    ciphertext: BytesMut,
}

pub(super) struct Writer<'a> {
    pub socket: WriteHalf<'a>,
    pub session: Option<&'a TlsSession>,
}

impl Stream {
    pub fn plain(socket: TcpStream) -> Self {
        Self { socket, session: None }
    }

    #[cfg(feature = "tls")]
    pub fn secured(stream: tokio_rustls::server::TlsStream<TcpStream>) -> Self {
        let (socket, session) = stream.into_inner();
        Self { socket, session: Some(Box::new(TlsSession::new(session))) }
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
            session.close(&self.socket);
        }
    }
}

impl Reader<'_> {
    /// Waits until there may be something to read, without needing a plaintext buffer. It is safe to cancel.
    pub async fn readable(&mut self) -> io::Result<()> {
        let Some(session) = self.session else { return self.socket.readable().await };
        while !session.decrypt(&mut self.ciphertext)? {
            self.socket.readable().await?;
            self.ciphertext.reserve(CIPHERTEXT_BYTES);
            if self.socket.read_buf(&mut self.ciphertext).await? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Reads into the spare capacity of `buffer`, and returns 0 at the end of the stream. It is safe to cancel.
    pub async fn read_buf(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        let Some(session) = self.session else { return self.socket.read_buf(buffer).await };
        self.readable().await?;
        session.read(&mut self.ciphertext, buffer)
    }
}
