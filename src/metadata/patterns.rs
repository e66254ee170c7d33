//! The topics that each subscription pattern matches.
//!
//! A pattern meets each topic's name once, however many groups use it and however often topics change. A request
//! calls [`MetadataCache::match_ahead`] before it locks its shard, so that the group's decision finds the work done.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use parking_lot::Mutex;
use regex_lite::Regex;

use super::MetadataCache;
use super::topics::TopicsImage;
use crate::protocol::{StrBytes, own, whole_match};
use crate::storage::DiskGate;

/// Past this, the pattern that was used longest ago is forgotten, and starts again if it comes back.
const MAX_PATTERNS: usize = 1000;
/// Names are matched this many at a time, so that a costly pattern over many topics gives other work its turns.
const NAMES_PER_SLICE: usize = 64;

/// The matcher of each pattern, with the most recently used one last.
#[derive(Default)]
pub(super) struct Patterns(Mutex<IndexMap<StrBytes, Arc<Matcher>>>);

#[derive(Default)]
struct Matcher {
    regex: OnceLock<Result<Regex, String>>,
    progress: Mutex<Progress>,
    /// Held while matching ahead, so that the groups which share a pattern do not each do the work.
    matching: tokio::sync::Mutex<()>,
}

/// Topics are named by the version of the topics that created them.
#[derive(Default)]
struct Progress {
    /// The topics from this one on have yet to be matched.
    next: u64,
    /// It may hold topics that have been deleted since.
    matched: Vec<u64>,
}

impl Patterns {
    fn matcher(&self, pattern: &str) -> Arc<Matcher> {
        let (mut matchers, pattern) = (self.0.lock(), own(pattern));
        let matcher = matchers.shift_remove(&pattern).unwrap_or_default();
        if matchers.len() >= MAX_PATTERNS {
            matchers.shift_remove_index(0);
        }
        matchers.insert(pattern, matcher.clone());
        matcher
    }
}

impl Matcher {
    fn compile(&self, pattern: &str) -> Result<&Regex, &String> {
        self.regex.get_or_init(|| whole_match(pattern).map_err(|error| error.to_string())).as_ref()
    }

    fn has_unmatched(&self, topics: &TopicsImage) -> bool {
        topics.created_since(self.progress.lock().next).next().is_some()
    }

    /// Matches up to `most` further topics. It holds no lock meanwhile.
    fn match_more(&self, topics: &TopicsImage, regex: &Regex, most: usize) {
        let next = self.progress.lock().next;
        let mut unmatched = Vec::from_iter(topics.created_since(next).take(most));
        let Some(&(last, _)) = unmatched.last() else { return };
        unmatched.retain(|(_, name)| regex.is_match(name));

        let progress = &mut *self.progress.lock();
        // Another thread may have matched some of these meanwhile.
        progress.matched.extend(
            unmatched.iter().map(|(created, _)| *created).filter(|created| *created >= progress.next),
        );
        progress.next = progress.next.max(last + 1);
    }
}

impl MetadataCache {
    /// Matches the pattern against the topics that it has not met yet, off the runtime's threads.
    pub async fn match_ahead(&self, pattern: &str, gate: &DiskGate) {
        let matcher = self.patterns.matcher(pattern);
        let _matching = matcher.matching.lock().await;
        let compiled = match matcher.regex.get() {
            Some(compiled) => compiled.as_ref(),
            None => gate.compute(|| matcher.compile(pattern)).await,
        };
        let Ok(regex) = compiled else { return };
        // Topics that are created meanwhile are left out, or a stream of them would keep the request here.
        let image = self.image();
        while matcher.has_unmatched(&image.topics) {
            gate.compute(|| matcher.match_more(&image.topics, regex, NAMES_PER_SLICE)).await;
        }
    }

    /// The names that the pattern matches, or else what is wrong with it.
    pub fn topics_matching(&self, pattern: &str) -> Result<BTreeSet<StrBytes>, String> {
        let matcher = self.patterns.matcher(pattern);
        matcher.match_more(&self.image().topics, matcher.compile(pattern)?, usize::MAX);
        // The image is taken under the lock, so it has every topic that any thread has matched, unless that is deleted.
        let mut progress = matcher.progress.lock();
        let topics = &self.image().topics;
        progress.matched.retain(|created| topics.created_in(*created).is_some());
        Ok(progress.matched.iter().filter_map(|created| topics.created_in(*created)).cloned().collect())
    }

    /// How many topics the pattern has yet to meet.
    #[cfg(test)]
    pub(super) fn unmatched_count(&self, pattern: &str) -> usize {
        self.image().topics.created_since(self.patterns.matcher(pattern).progress.lock().next).count()
    }
}
