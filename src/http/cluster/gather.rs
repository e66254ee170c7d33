//! Questions that every broker answers for the groups and transactions that it coordinates. A lone process asks only
//! itself.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ask::Level;
use super::{Kind, message};
use crate::http::view::show::{Counted, first_ids};
use crate::http::{HttpContext, Services};
use crate::metadata::OFFSETS_TOPIC;
use crate::security::{Caller, Principal};

pub(in crate::http) trait BrokerQuestion: Serialize + DeserializeOwned + Send + Sync {
    type Answer: Serialize + DeserializeOwned + Send;
    const KIND: Kind;

    /// It may block, and may ask the leaders of partitions.
    fn answer(&self, cx: &HttpContext, services: &Services) -> Self::Answer;
}

/// The client on whose behalf a node asks, so that the other can apply the ACLs.
#[derive(Serialize, Deserialize)]
pub(super) struct Asker {
    /// `None` stands for the program that embeds the node.
    user: Option<String>,
    address: IpAddr,
}

impl From<&Caller> for Asker {
    fn from(caller: &Caller) -> Self {
        let is_user = caller.principal != Principal::embedder();
        Self { user: is_user.then(|| caller.principal.name().into()), address: caller.address }
    }
}

impl From<Asker> for Caller {
    fn from(asker: Asker) -> Self {
        let principal = asker.user.map_or_else(Principal::embedder, |name| Principal::user(&name));
        Self { principal, address: asker.address }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct BrokerAnswer<A> {
    answer: A,
    /// The partitions of `__consumer_offsets` whose groups the answer covers.
    shards: Vec<usize>,
}

pub(in crate::http) struct Gathered<A> {
    /// In the order of the brokers' ids, so that every node shows the same.
    pub answers: Vec<A>,
    /// Each broker that should have answered and has not, with a phrase that names it and says why.
    pub failures: Vec<(i32, String)>,
    /// A sentence that says which groups no answer covers, if there are any.
    pub missing_groups: Option<String>,
}

impl HttpContext {
    /// The caller must hold no work permit, because the other brokers may be waiting for one of this node's.
    pub(in crate::http) async fn ask_every_broker<Q: BrokerQuestion>(
        &self,
        question: &Q,
    ) -> Gathered<Q::Answer> {
        let services = &self.state.services;
        let (own_id, brokers) = (services.metadata.config().node_id, services.metadata.brokers());
        let others = Vec::from_iter(
            brokers.ids().filter(|id| services.is_cluster() && *id != own_id && brokers.is_live(*id)),
        );
        let messages =
            others.iter().map(|id| (*id, message(Q::KIND, &(Asker::from(&self.caller), question))));
        let replies = services.ask_each(messages.collect(), Level::Broker).await;
        let own = self.answer_for_this_broker(question).await;

        let (mut answers, mut failures) = (BTreeMap::from([(own_id, own.answer)]), Vec::new());
        let mut covered = BTreeSet::from_iter(own.shards);
        for (id, reply) in others.into_iter().zip(replies) {
            match reply {
                Ok(BrokerAnswer { answer, shards }) => {
                    answers.insert(id, answer);
                    covered.extend(shards);
                }
                Err(problem) => failures.push((id, problem)),
            }
        }
        let topic = services.replicas.topic(OFFSETS_TOPIC).filter(|_| services.is_cluster());
        let shards = 0..topic.map_or(0, |topic| topic.partitions.len());
        let missing =
            Vec::from_iter(shards.filter(|index| !covered.contains(index)).map(|index| index as i32));
        let missing_groups = (!missing.is_empty()).then(|| describe_missing(&missing, &failures));
        Gathered { answers: answers.into_values().collect(), failures, missing_groups }
    }

    pub(super) async fn answer_for_this_broker<Q: BrokerQuestion>(
        &self,
        question: &Q,
    ) -> BrokerAnswer<Q::Answer> {
        let answer = |services: &Services| {
            // A shard that loads or unloads meanwhile is covered only in part, so it must be there before and after.
            let mut shards = loaded_shards(services);
            let answer = question.answer(self, services);
            let still_loaded = loaded_shards(services);
            shards.retain(|index| still_loaded.binary_search(index).is_ok());
            BrokerAnswer { answer, shards }
        };
        self.work(answer).await
    }
}

fn loaded_shards(services: &Services) -> Vec<usize> {
    let shards = services.coordinators.groups.runtime.shards().iter().enumerate();
    shards.filter(|(_, shard)| shard.machine().is_ok()).map(|(index, _)| index).collect()
}

fn describe_missing(missing: &[i32], failures: &[(i32, String)]) -> String {
    let named = first_ids(missing);
    let cause = failures.first().map_or("their coordinator is down or still loading", |(_, problem)| problem);
    let count = Counted(missing.len(), "partition");
    format!("Any groups in {count} of {OFFSETS_TOPIC} ({named}) cannot be shown now: {cause}.")
}
