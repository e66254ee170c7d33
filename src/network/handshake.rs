//! The TLS handshake of the Kafka and HTTP ports, and explanations of why one failed.

use std::io;
use std::time::Duration;

use rustls::{AlertDescription, CertificateError, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::connection::CloseReason;
use crate::security::Principal;
use crate::security::tls::Acceptor;

const HANDSHAKE_RECORD: u8 = 0x16;
const USE_HTTPS: &[u8] =
    b"HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\nThis port speaks TLS, so use https://\n";
/// How long to drain a failed connection. Closing with bytes unread resets it, and the client may then miss our reason.
const LINGER: Duration = Duration::from_secs(1);
const MAX_LINGER_BYTES: u64 = 64 * 1024;

type Secured = (TlsStream<TcpStream>, Option<Principal>);

/// Runs the handshake. Returns the stream, and the principal of the client's certificate if there is one.
pub(super) async fn accept_tls(
    acceptor: &Acceptor,
    stream: TcpStream,
    time_limit: Duration,
) -> Result<Secured, CloseReason> {
    let late = || CloseReason::Handshake(format!("it did not finish within {time_limit:?}"));
    timeout(time_limit, accept(acceptor, stream)).await.map_err(|_| late())?
}

async fn accept(acceptor: &Acceptor, mut stream: TcpStream) -> Result<Secured, CloseReason> {
    let mut first = [0];
    if stream.peek(&mut first).await? == 0 {
        // The client closed without sending anything, so it was only probing the port.
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    if first[0].is_ascii_uppercase() {
        stream.write_all(USE_HTTPS).await?;
        linger(stream).await;
        return Err(CloseReason::Handshake("it sent plain HTTP".into()));
    }
    match TlsAcceptor::from(acceptor.config.clone()).accept(stream).into_fallible().await {
        Ok(stream) => {
            let principal = acceptor.principal(stream.get_ref().1).map_err(CloseReason::Handshake)?;
            Ok((stream, principal))
        }
        Err((error, stream)) => {
            linger(stream).await;
            Err(CloseReason::Handshake(match first {
                [HANDSHAKE_RECORD] => explain(&error),
                _ => "it sent plaintext, so its security.protocol must become SSL or SASL_SSL".into(),
            }))
        }
    }
}

async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ =
        timeout(LINGER, tokio::io::copy(&mut stream.take(MAX_LINGER_BYTES), &mut tokio::io::sink())).await;
}

/// Words a handshake error for the operator. "It" is the client.
fn explain(error: &io::Error) -> String {
    use AlertDescription::{BadCertificate, CertificateExpired, CertificateUnknown, UnknownCA};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::NoCertificatesPresented) => {
            "it has no certificate, and ssl.client.auth requires one".into()
        }
        Some(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
            "its certificate is not from a CA in the trust store, or it does not hold the key".into()
        }
        Some(Error::InvalidCertificate(CertificateError::Expired)) => "its certificate has expired".into(),
        Some(Error::InvalidCertificate(CertificateError::Other(flaw))) => {
            format!("its certificate is refused: {flaw}")
        }
        Some(Error::InvalidCertificate(reason)) => format!("its certificate is refused: {reason}"),
        Some(Error::AlertReceived(
            alert @ (BadCertificate | CertificateExpired | CertificateUnknown | UnknownCA),
        )) => {
            format!(
                "it refused our certificate ({alert:?}): it must trust the CA, and use a name in the certificate"
            )
        }
        Some(Error::PeerIncompatible(reason)) => {
            format!("it has no version or cipher suite in common with us ({reason:?})")
        }
        Some(error) => error.to_string(),
        None => format!("it hung up, as a client may that does not trust our certificate ({error})"),
    }
}
