//! Record batches, as producers send them.

use crate::clock::Timestamp;
use crate::config::TopicConfig;
use crate::record::{self, BatchHeader, Codec};

/// Gives each batch its right checksum, or hardly any input would get past that check.
pub(super) fn mend_checksums(bytes: &mut [u8]) {
    let mut rest = bytes;
    while let Some(batch) =
        BatchHeader::parse(rest).ok().and_then(|header| rest.split_off_mut(..header.size as usize))
    {
        let checksum = crc32c::crc32c(&batch[21..]);
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
}

/// Checks a batch under the topic settings that the first byte picks. What is accepted must read back whole.
pub fn batch(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else { return };
    thread_local!(static DEFAULTS: TopicConfig = TopicConfig::with(&[]));
    let mut rules = DEFAULTS.with(|config| config.batch_rules.clone());
    rules.codec = [None, Some(Codec::None), Some(Codec::Snappy), Some(Codec::Lz4)][usize::from(choice % 4)];
    (rules.needs_keys, rules.log_append_time) = (choice & 4 != 0, choice & 8 != 0);
    rules.max_future_ms = i64::MAX;
    let mut bytes = bytes.to_vec();
    mend_checksums(&mut bytes);

    let checked = record::single_batch(&bytes.into())
        .and_then(|batch| record::check(&batch, &rules, Timestamp(1 << 40), 1 << 20));
    if let Ok(stored) = checked {
        assert!(stored.is_intact());
        let records = stored.records().expect("an accepted batch decompresses");
        assert_eq!(records.iter().flatten().count() as i32, stored.header.record_count);
    }
}
