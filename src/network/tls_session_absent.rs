//! Stands in for `tls_session` in a build without the cargo feature `tls`, where no connection has a session.

use std::io;

use bytes::BytesMut;
use tokio::net::TcpStream;

pub(super) enum TlsSession {}

impl TlsSession {
    pub fn decrypt(&self, _: &mut BytesMut) -> io::Result<bool> {
        match *self {}
    }

    pub fn read(&self, _: &mut BytesMut, _: &mut BytesMut) -> io::Result<usize> {
        match *self {}
    }

    pub fn close(&self, _: &TcpStream) {
        match *self {}
    }

    pub fn encrypt(&self, _: &[u8]) -> io::Result<()> {
        match *self {}
    }

    pub fn has_unsent(&self) -> bool {
        match *self {}
    }

    pub fn send(&self, _: &TcpStream) -> io::Result<()> {
        match *self {}
    }
}
