//! One machine of the simulated cluster, and the process on it. Its start and its stop take the steps of
//! `broker::cluster`, without the tasks.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use super::quorum::Link;
use super::{PARTITIONS, TOPIC};
use crate::broker::simulation::ROOT;
use crate::clock::Clock;
use crate::config::{BrokerConfig, Layers};
use crate::metadata::{Controller, MetadataCache, RecordLoss};
use crate::protocol::Offset;
use crate::replica::{LocalBroker, Partition, ReplicaManager, SchemaValidator};
use crate::storage::disk::{FakeDisk, Fault};
use crate::storage::{Durability, LastStop, Store, complete_now};

pub struct Node {
    pub id: i32,
    pub disk: FakeDisk,
    pub process: Option<Process>,
    /// The disk fault that is planned or has begun, until the machine is restarted.
    pub fault: Option<Fault>,
    /// Whether it may have lost records, or is about to, and has not caught up since.
    pub is_suspect: bool,
}

pub struct Process {
    pub link: Link,
    pub metadata: Arc<MetadataCache>,
    pub controller: Controller,
    pub replicas: Arc<ReplicaManager>,
    pub broker: LocalBroker,
    /// For each partition, how far its readable records have been compared with the history.
    pub audited: [Offset; PARTITIONS],
    /// For each partition, the last leader epoch in which a planted bug has truncated it.
    pub truncated_in: [i32; PARTITIONS],
}

impl Node {
    pub fn new(id: i32, seed: u64) -> Self {
        Self { id, disk: FakeDisk::new(Path::new(ROOT), seed), process: None, fault: None, is_suspect: false }
    }

    /// Whether the fault has ended the process, so that nothing that it has done since can have left the machine.
    pub fn has_crashed(&self) -> bool {
        matches!(self.disk.active_fault(), Some(Fault::Kill | Fault::PowerCut))
    }

    /// Ends the process as a kill does, unless the disk's fault makes it a power cut.
    pub fn end_process(&mut self) {
        (self.process, self.fault) = (None, None);
        self.disk.restart();
    }

    /// Hands the partitions on if the quorum can be reached, and closes the logs.
    pub fn stop_cleanly(&mut self) {
        if let Some(Process { controller, replicas, broker, .. }) = &self.process {
            let _ = complete_now(controller.begin_shutdown(broker.id, broker.epoch));
            let _ = complete_now(controller.fence_broker(broker.id, broker.epoch));
            if replicas.close() {
                let _ = replicas.store.mark_stopped();
            }
        }
        self.end_process();
    }

    /// Starts a process, which is then registered and still fenced.
    pub fn start(&mut self, link: Link, durability: Durability, clock: &Clock) -> anyhow::Result<()> {
        let mut process = Process::open(self.id, &self.disk, link, durability, clock)?;
        let (store, replicas) = (process.replicas.store.clone(), &process.replicas);
        if store.read_identity()?.is_none() {
            store.mark_records_lost()?;
        }
        store.establish_cluster_identity("simulated")?;
        complete_now(process.controller.catch_up())?;
        let loss = replicas.recover_replicas(store.last_stop()?);
        if loss != RecordLoss::None {
            store.mark_records_lost()?;
        }
        anyhow::ensure!(!self.has_crashed(), "it has crashed during recovery");
        process.broker.epoch =
            complete_now(process.controller.register_broker(self.id, Vec::new(), None, loss))?;
        if store.last_stop()?.is_power_loss() && replicas.has_offline_log() {
            store.stay_suspect()
        } else {
            store.mark_running()
        }?;
        replicas.flush_recovered();
        replicas.take_roles(process.broker);
        self.process = Some(process);
        Ok(())
    }
}

impl Process {
    /// Opens the parts, which know nothing yet.
    pub fn open(
        id: i32,
        disk: &FakeDisk,
        link: Link,
        durability: Durability,
        clock: &Clock,
    ) -> anyhow::Result<Self> {
        let mut store = Store::new(ROOT.into(), Arc::new(disk.clone()), durability, 6, clock.clone());
        store.shared_journals = Some(Arc::new(link.clone()));
        let store = Arc::new(store);
        let settings =
            [("node.id", id.to_string()), ("controller.quorum.voters", "1@a:9093,2@b:9093,3@c:9093".into())];
        let start_up = settings.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let config = BrokerConfig::new(Layers { start_up, ..Layers::default() });
        let metadata = Arc::new(MetadataCache::new(None, config));
        let schemas = SchemaValidator {
            #[cfg(feature = "http")]
            registry: crate::schema::Registry::open(&store, LastStop::WritesKept).unwrap().into(),
        };
        let replicas = Arc::new(ReplicaManager::new(store.clone(), metadata.clone(), schemas));
        let controller = Controller::open(&store, LastStop::WritesKept, metadata.clone(), replicas.clone())?;
        Ok(Self {
            link,
            metadata,
            controller,
            replicas,
            broker: LocalBroker { id, epoch: -1 },
            audited: Default::default(),
            truncated_in: [-1; PARTITIONS],
        })
    }

    /// Applies up to `count` changes that others have made. Returns false if it is cut off from the quorum.
    pub fn learn(&self, count: usize) -> bool {
        let is_in_touch = self.link.receive(count).is_ok();
        // This never ends, and it applies all that has arrived before it first waits.
        let _ = pin!(self.controller.follow()).poll(&mut Context::from_waker(Waker::noop()));
        is_in_touch
    }

    pub fn partition(&self, index: usize) -> Arc<Partition> {
        self.replicas.topic(TOPIC).expect("every node has heard of the topic").partitions[index].clone()
    }

    pub fn store_high_watermarks(&self) {
        let topic = self.replicas.topic(TOPIC).unwrap();
        let marks = (0..).zip(&topic.partitions).filter_map(|(index, partition)| {
            Some((topic.id, index, partition.bounds().ok()?.high_watermark)).filter(|(.., mark)| mark.0 > 0)
        });
        // A failure is the disk's fault, and leaves the earlier marks.
        let _ = self.replicas.store.write_high_watermarks(&Vec::from_iter(marks));
    }
}
