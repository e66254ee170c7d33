//! Splits a connection's bytes into size-prefixed request frames, of which one read may bring several. Kafka's
//! counterpart is `NetworkReceive`.
//!
//! An idle connection holds no buffer. A frame's buffer grows with the bytes that really arrive, so merely announcing a
//! large frame costs next to nothing.

use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use tokio::time::timeout;

use super::budget::{RequestMemory, Reservation};
use super::connection::CloseReason;
use super::stream::Reader;
use crate::clock::Clock;
use crate::config::BrokerConfig;

/// The usual size of the buffer. It is below the size at which allocators map and unmap memory for each allocation.
const CHUNK_BYTES: usize = 120 * 1024;
const SIZE_BYTES: usize = 4;
/// How far to read past a frame's end, to learn the next frame's size without another read or much of a copy.
const LOOKAHEAD_BYTES: usize = 256;
/// Once a connection has sent a frame, up to twice that size is allocated at once for a later one, but at most this.
const MAX_TRUSTED_BYTES: usize = 2 << 20;
/// The slowest rate for a large frame, after a grace period. A slower one would keep its memory from other connections.
const MIN_BYTES_PER_SECOND: usize = 64 * 1024;

pub(super) struct FrameReader<'a> {
    socket: Reader<'a>,
    config: &'a BrokerConfig,
    budget: &'a RequestMemory,
    pub clock: &'a Clock,
    buffer: BytesMut,
    /// The memory reserved for the frame that is arriving, if that is larger than `CHUNK_BYTES`.
    reservation: Option<Reservation<'a>>,
    reserved_at: Instant,
    /// How much may be allocated for a frame on the strength of its announced size alone.
    trusted_bytes: usize,
    /// The largest frame that is accepted, in bytes.
    pub limit: usize,
}

impl<'a> FrameReader<'a> {
    pub fn new(
        socket: Reader<'a>,
        config: &'a BrokerConfig,
        budget: &'a RequestMemory,
        clock: &'a Clock,
    ) -> Self {
        Self {
            socket,
            config,
            budget,
            clock,
            buffer: BytesMut::new(),
            reservation: None,
            reserved_at: clock.real_instant(),
            trusted_bytes: CHUNK_BYTES,
            limit: config.max_request_bytes,
        }
    }

    /// Returns the next frame that has arrived whole, without its size prefix, and any memory reserved for it.
    pub fn next(&mut self) -> Result<Option<(Bytes, Option<Reservation<'a>>)>, CloseReason> {
        let Some(size) = self.announced_size()?.filter(|size| *size <= self.buffer.len()) else {
            return Ok(None);
        };
        let mut frame = self.buffer.split_to(size).freeze();
        frame.advance(SIZE_BYTES);
        self.trusted_bytes = self.trusted_bytes.max(2 * size).min(MAX_TRUSTED_BYTES);
        if self.buffer.is_empty() || self.reservation.is_some() {
            // The remaining bytes are copied, so that they do not keep the frame's buffer alive.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some((frame, self.reservation.take())))
    }

    /// Returns the size of the first frame in the buffer, including its prefix. A size that is out of range may be the
    /// start of TLS or HTTP, which the error then says.
    fn announced_size(&self) -> Result<Option<usize>, CloseReason> {
        let Some(start) = self.buffer.first_chunk::<SIZE_BYTES>() else { return Ok(None) };
        let (size, limit) = (i32::from_be_bytes(*start), self.limit);
        match (usize::try_from(size), start) {
            (Ok(size), _) if size <= limit => Ok(Some(SIZE_BYTES + size)),
            (_, [0x16, 0x03, ..]) => Err(CloseReason::Tls),
            (_, b"GET " | b"POST" | b"PUT " | b"HEAD" | b"OPTI" | b"DELE" | b"PATC" | b"CONN" | b"PRI ") => {
                Err(CloseReason::Http)
            }
            _ => Err(CloseReason::Oversized { size, limit }),
        }
    }

    /// Reads more bytes from the socket. Returns false once the client has closed its side.
    pub async fn fill(&mut self) -> Result<bool, CloseReason> {
        let stall = self.config.max_stall;
        if self.buffer.is_empty() {
            timeout(self.config.max_idle.unwrap_or(Duration::MAX), self.socket.readable())
                .await
                .or(Err(CloseReason::Idle))??;
        }
        timeout(stall, self.make_room()).await.or(Err(CloseReason::NoMemory))??;
        let earned = Duration::from_secs((self.buffer.len() / MIN_BYTES_PER_SECOND) as u64);
        if self.reservation.is_some() && self.clock.real_elapsed(self.reserved_at) > stall + earned {
            return Err(CloseReason::Trickling);
        }
        let time_limit =
            if self.buffer.is_empty() { self.config.max_idle.unwrap_or(Duration::MAX) } else { stall };
        match timeout(time_limit, self.socket.read_buf(&mut self.buffer)).await {
            Ok(read) => Ok(read? > 0),
            Err(_) if self.buffer.is_empty() => Err(CloseReason::Idle),
            Err(_) => Err(CloseReason::Stalled(stall)),
        }
    }

    /// Grows the buffer for the frame that is arriving. Beyond `CHUNK_BYTES` it first waits for a reservation.
    async fn make_room(&mut self) -> Result<(), CloseReason> {
        let (size, arrived) = (self.announced_size()?.unwrap_or(SIZE_BYTES), self.buffer.len());
        let wanted = if size <= CHUNK_BYTES {
            CHUNK_BYTES
        } else {
            (size + LOOKAHEAD_BYTES).min(self.trusted_bytes.max(4 * arrived))
        };
        let is_roomy =
            self.buffer.capacity() >= size || self.reservation.is_some() && self.buffer.capacity() > arrived;
        if is_roomy || self.buffer.capacity() >= wanted {
            return Ok(());
        }
        if wanted > CHUNK_BYTES {
            self.reservation.get_or_insert_with(|| self.budget.reserve(size)).raise_to(wanted).await;
            self.reserved_at = self.clock.real_instant();
        }
        let mut buffer = BytesMut::with_capacity(wanted);
        buffer.extend_from_slice(&self.buffer);
        self.buffer = buffer;
        Ok(())
    }

    /// Returns when the client disconnects, and buffers what it sends until then. Once half a chunk is buffered it
    /// stops reading, and never returns.
    pub async fn wait_for_disconnect(&mut self) {
        while self.socket.readable().await.is_ok() {
            if self.buffer.len() >= CHUNK_BYTES / 2 {
                std::future::pending::<()>().await;
            }
            self.buffer.reserve(4096);
            if !matches!(self.socket.read_buf(&mut self.buffer).await, Ok(1..)) {
                return;
            }
        }
    }
}
