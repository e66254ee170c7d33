//! Cuts a connection's bytes into frames, several to a read.
//!
//! An idle connection holds no buffer. A frame's buffer grows with the bytes that really arrive, so merely
//! announcing a large one costs next to nothing.

use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use tokio::time::timeout;

use super::budget::{Budget, Charge};
use super::connection::Closed;
use super::stream::Reader;
use crate::clock::Clock;
use crate::config::BrokerConfig;

/// The usual buffer. Below the size at which allocators map and unmap memory for each allocation.
const CHUNK_BYTES: usize = 120 * 1024;
const SIZE_BYTES: usize = 4;
/// Read past a frame's end, to learn the next one's size without a read or much of a copy.
const LOOKAHEAD_BYTES: usize = 256;
/// A connection that has sent a frame is believed about the next one's size, up to this.
const MAX_TRUSTED_BYTES: usize = 2 << 20;
/// Per second, after a grace period. A slower frame would keep its share of the budget from others.
const MIN_CHARGED_BYTES: usize = 64 * 1024;

pub(super) struct Frames<'a> {
    socket: Reader<'a>,
    config: &'a BrokerConfig,
    budget: &'a Budget,
    pub clock: &'a Clock,
    buffer: BytesMut,
    /// For the frame that is arriving or being handled, if it is larger than a chunk.
    charge: Option<Charge<'a>>,
    charged_at: Instant,
    trusted_bytes: usize,
    /// On a frame's size.
    pub limit: usize,
}

impl<'a> Frames<'a> {
    pub fn new(socket: Reader<'a>, config: &'a BrokerConfig, budget: &'a Budget, clock: &'a Clock) -> Self {
        Self {
            socket,
            config,
            budget,
            clock,
            buffer: BytesMut::new(),
            charge: None,
            charged_at: clock.real_instant(),
            trusted_bytes: CHUNK_BYTES,
            limit: config.max_request_bytes,
        }
    }

    /// The next frame that has arrived whole, with its share of the budget.
    pub fn next(&mut self) -> Result<Option<(Bytes, Option<Charge<'a>>)>, Closed> {
        let Some(size) = self.announced_size()?.filter(|size| *size <= self.buffer.len()) else {
            return Ok(None);
        };
        let mut frame = self.buffer.split_to(size).freeze();
        frame.advance(SIZE_BYTES);
        self.trusted_bytes = self.trusted_bytes.max(2 * size).min(MAX_TRUSTED_BYTES);
        if self.buffer.is_empty() || self.charge.is_some() {
            // What is left must not keep the frame's buffer alive.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some((frame, self.charge.take())))
    }

    /// Of the first frame in the buffer, its size field included.
    fn announced_size(&self) -> Result<Option<usize>, Closed> {
        let Some(start) = self.buffer.first_chunk::<SIZE_BYTES>() else { return Ok(None) };
        let (size, limit) = (i32::from_be_bytes(*start), self.limit);
        match (usize::try_from(size), start) {
            (Ok(size), _) if size <= limit => Ok(Some(SIZE_BYTES + size)),
            (_, [0x16, 0x03, ..]) => Err(Closed::Tls),
            (_, b"GET " | b"POST" | b"PUT " | b"HEAD" | b"OPTI" | b"DELE" | b"PATC" | b"CONN" | b"PRI ") => {
                Err(Closed::Http)
            }
            _ => Err(Closed::Oversized { size, limit }),
        }
    }

    /// Reads more. Returns false once the client has closed its side.
    pub async fn fill(&mut self) -> Result<bool, Closed> {
        let stall = self.config.max_stall;
        if self.buffer.is_empty() {
            timeout(self.config.max_idle.unwrap_or(Duration::MAX), self.socket.readable())
                .await
                .or(Err(Closed::Idle))??;
        }
        timeout(stall, self.make_room()).await.or(Err(Closed::NoMemory))??;
        let earned = Duration::from_secs((self.buffer.len() / MIN_CHARGED_BYTES) as u64);
        if self.charge.is_some() && self.clock.real_elapsed(self.charged_at) > stall + earned {
            return Err(Closed::Trickling);
        }
        let patience =
            if self.buffer.is_empty() { self.config.max_idle.unwrap_or(Duration::MAX) } else { stall };
        match timeout(patience, self.socket.read_buf(&mut self.buffer)).await {
            Ok(read) => Ok(read? > 0),
            Err(_) if self.buffer.is_empty() => Err(Closed::Idle),
            Err(_) => Err(Closed::Stalled(stall)),
        }
    }

    async fn make_room(&mut self) -> Result<(), Closed> {
        let (size, arrived) = (self.announced_size()?.unwrap_or(SIZE_BYTES), self.buffer.len());
        let wanted = if size <= CHUNK_BYTES {
            CHUNK_BYTES
        } else {
            (size + LOOKAHEAD_BYTES).min(self.trusted_bytes.max(4 * arrived))
        };
        let is_roomy =
            self.buffer.capacity() >= size || self.charge.is_some() && self.buffer.capacity() > arrived;
        if is_roomy || self.buffer.capacity() >= wanted {
            return Ok(());
        }
        if wanted > CHUNK_BYTES {
            self.charge.get_or_insert_with(|| self.budget.open_charge(size)).raise_to(wanted).await;
            self.charged_at = self.clock.real_instant();
        }
        let mut buffer = BytesMut::with_capacity(wanted);
        buffer.extend_from_slice(&self.buffer);
        self.buffer = buffer;
        Ok(())
    }

    /// Ends when the client hangs up, keeping what it sends until then. If that is much, never ends.
    pub async fn hang_up(&mut self) {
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
