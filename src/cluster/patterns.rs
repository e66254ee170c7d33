//! The topics that each subscription pattern matches.
//!
//! A pattern meets each topic's name once, however many groups use it and however often topics change. A request
//! calls [`Cluster::match_ahead`] before it locks its shard, so that the group's decision finds the work done.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use regex_lite::Regex;

use super::Cluster;
use crate::wire::{own, whole_match};

/// Past this, the pattern that was used longest ago is forgotten, and starts again if it comes back.
const MAX_PATTERNS: usize = 1000;
/// So that a costly pattern over many topics gives other work its turns.
const NAMES_PER_SLICE: usize = 64;

/// The most recently used last.
#[derive(Default)]
pub(super) struct Patterns(Mutex<IndexMap<StrBytes, Arc<Matcher>>>);

#[derive(Default)]
struct Matcher {
    regex: OnceLock<Result<Regex, String>>,
    progress: Mutex<Progress>,
    /// Held while matching ahead, so that the groups which share a pattern do not each do the work.
    matching: tokio::sync::Mutex<()>,
}

/// Topics are named by the catalog version that created them.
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
}

impl Cluster {
    /// Matches the pattern against the topics that it has not met yet, off the runtime's threads.
    pub async fn match_ahead(&self, pattern: &str) {
        let (matcher, gate) = (self.patterns.matcher(pattern), &self.store.gate);
        let _matching = matcher.matching.lock().await;
        let compiled = match matcher.regex.get() {
            Some(compiled) => compiled.as_ref(),
            None => gate.compute(|| matcher.compile(pattern)).await,
        };
        let Ok(regex) = compiled else { return };
        // Topics that are created meanwhile are left out, or a stream of them would keep the request here.
        let version = self.topics_version();
        while self.has_unmatched(&matcher, version) {
            gate.compute(|| self.match_more(&matcher, regex, NAMES_PER_SLICE)).await;
        }
    }

    /// The names that the pattern matches, or else what is wrong with it.
    pub fn topics_matching(&self, pattern: &str) -> Result<BTreeSet<StrBytes>, String> {
        let matcher = self.patterns.matcher(pattern);
        self.match_more(&matcher, matcher.compile(pattern)?, usize::MAX);
        let (mut progress, catalog) = (matcher.progress.lock(), self.catalog.read());
        progress.matched.retain(|created| catalog.by_creation.contains_key(created));
        Ok(progress.matched.iter().map(|created| catalog.by_creation[created].clone()).collect())
    }

    fn has_unmatched(&self, matcher: &Matcher, up_to_version: u64) -> bool {
        let next = matcher.progress.lock().next;
        self.catalog
            .read()
            .by_creation
            .range(next..)
            .next()
            .is_some_and(|(created, _)| *created <= up_to_version)
    }

    /// It holds no lock while it matches.
    fn match_more(&self, matcher: &Matcher, regex: &Regex, most: usize) {
        let next = matcher.progress.lock().next;
        let mut topics: Vec<(u64, StrBytes)> = {
            let catalog = self.catalog.read();
            catalog
                .by_creation
                .range(next..)
                .take(most)
                .map(|(created, name)| (*created, name.clone()))
                .collect()
        };
        let Some(&(last, _)) = topics.last() else { return };
        topics.retain(|(_, name)| regex.is_match(name));

        let progress = &mut *matcher.progress.lock();
        // Another thread may have matched some of these meanwhile.
        progress
            .matched
            .extend(topics.iter().map(|(created, _)| *created).filter(|created| *created >= progress.next));
        progress.next = progress.next.max(last + 1);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::cluster::NewTopic;
    use crate::config::{BrokerConfig, Layers};
    use crate::log::disk::FakeDisk;
    use crate::log::{Durability, LastStop, Store, complete_now};
    use crate::wire::Timestamp;

    const REFUNDS: &str = r".*\.refunds\..*";

    fn create(cluster: &Cluster, names: impl IntoIterator<Item = String>) {
        let topic = |name| NewTopic { name, layout: cluster.spread(1, 1), overrides: Ok(Default::default()) };
        let topics = Vec::from_iter(names.into_iter().map(topic));
        assert!(complete_now(cluster.create_topics(&topics, false)).iter().all(Result::is_ok));
    }

    #[test]
    fn a_pattern_meets_each_topic_once_and_follows_creations_and_deletions() {
        let disk = Arc::new(FakeDisk::new(Path::new("/data"), 0));
        let store = Arc::new(Store::new("/data".into(), disk, Durability::Ephemeral, 8));
        let config = BrokerConfig::new(Layers::default());
        let cluster = Cluster::open(store, "id".into(), config, LastStop::WritesKept, Timestamp(0)).unwrap();
        let matching =
            || Vec::from_iter(cluster.topics_matching(REFUNDS).unwrap().iter().map(ToString::to_string));
        let matcher = cluster.patterns.matcher(REFUNDS);
        let unmatched = || cluster.catalog.read().by_creation.range(matcher.progress.lock().next..).count();
        create(&cluster, (0..200).map(|number| format!("orders.{number}")).chain(["eu.refunds.v1".into()]));

        complete_now(cluster.match_ahead(REFUNDS));
        assert_eq!(unmatched(), 0);
        assert_eq!(matching(), ["eu.refunds.v1"]);

        create(&cluster, ["us.refunds.v1".into()]);
        complete_now(cluster.add_partitions("eu.refunds.v1", 2, None, false)).unwrap();
        assert_eq!(unmatched(), 1);
        assert_eq!(matching(), ["eu.refunds.v1", "us.refunds.v1"]);

        let id = cluster.topic("eu.refunds.v1").unwrap().id;
        complete_now(cluster.delete_topics(&[id])).remove(0).unwrap();
        assert_eq!(matching(), ["us.refunds.v1"]);
        create(&cluster, ["eu.refunds.v1".into()]);
        assert_eq!(matching(), ["eu.refunds.v1", "us.refunds.v1"]);
    }
}
