//! Runs a cluster of three or five brokers on one thread, under random faults. Each has its real logs on a fake disk, its
//! real partitions and its real controller. Only Raft, the sockets and the tasks' loops are replaced.
//!
//! `OTTLA_SIMULATION_SEEDS=0..100000` picks the seeds.

mod clients;
mod faults;
mod history;
mod network;
mod node;
mod quorum;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use self::clients::Client;
use self::history::{History, Violation, consume};
use self::network::Message;
use self::node::{Node, Process};
use self::quorum::{Link, Quorum};
use crate::clock::{Clock, Timestamp};
use crate::metadata::{Layout, NewTopic, Placement};
use crate::protocol::Offset;
use crate::replica::{FollowerFetch, Partition};
use crate::storage::{Durability, Isolation, LogError, complete_now};

const TOPIC: &str = "orders";
const PARTITIONS: usize = 2;
const START: Timestamp = Timestamp(1 << 40);
const STEPS: usize = 1500;
const MAX_LAG: Duration = Duration::from_millis(50);
/// Once the faults have ended, the cluster must be whole again after this many rounds of all the work.
const ROUNDS_TO_HEAL: usize = 300;

/// A mistake that the simulation makes on purpose, to show that its checks would catch the same one in the broker.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    /// A replica cuts its log at its own high watermark when it begins to follow a leader.
    TruncateToWatermark,
    /// The controller gives a partition that has no leader to any live replica.
    ElectOutsideSet,
    /// A leader stops waiting for a follower as soon as it has proposed to drop it.
    ShrinkWithoutController,
}

struct Cluster {
    rng: Rng,
    clock: Clock,
    bug: Option<Bug>,
    durability: Durability,
    /// Whether any number of machines may lose power together. No disk is lost then.
    has_blackouts: bool,
    compacts: bool,
    /// How many steps in a thousand are faults. With few the cluster does much work, and with many it is seldom whole.
    fault_rate: u16,
    min_in_sync: usize,
    quorum: Arc<Mutex<Quorum>>,
    /// The active controller, which is no broker and never fails.
    active: Process,
    nodes: Vec<Node>,
    /// The ids of senders and receivers between which no message gets through.
    cut_links: BTreeSet<(i32, i32)>,
    delayed: Vec<Message>,
    is_healing: bool,
    clients: Vec<Client>,
    history: History,
}

impl Cluster {
    fn new(seed: u64, bug: Option<Bug>) -> Self {
        fastrand::seed(seed);
        let mut rng = Rng::with_seed(seed);
        let (size, factor, min_in_sync) = [(3, 3, 2), (3, 3, 2), (5, 3, 2), (5, 5, 3)][rng.usize(..4)];
        let durability = if rng.bool() { Durability::Fsync } else { Durability::Background };
        let (clock, quorum) = (Clock::simulated(START), Arc::default());
        let active = Process::open(9, &Node::new(9, 0).disk, Link::new(&quorum), durability, &clock).unwrap();
        let mut cluster = Self {
            has_blackouts: durability == Durability::Fsync && rng.bool(),
            compacts: rng.bool(),
            fault_rate: [10, 20, 40][rng.usize(..3)],
            nodes: (1..=size).map(|id| Node::new(id, rng.u64(..))).collect(),
            cut_links: BTreeSet::new(),
            delayed: Vec::new(),
            is_healing: false,
            clients: Client::all(),
            history: History::default(),
            rng,
            clock,
            bug,
            durability,
            min_in_sync,
            quorum,
            active,
        };
        for id in cluster.ids() {
            cluster.start(id);
            cluster.unfence(id);
        }
        let replicas = |first: i32| Vec::from_iter((first..first + factor).map(|slot| slot % size + 1));
        cluster.create_topic(Layout::Chosen((0..PARTITIONS as i32).map(replicas).collect()));
        cluster
    }

    fn create_topic(&mut self, layout: Layout) {
        let retention_bytes = if self.rng.bool() { self.rng.i64(500..3000) } else { -1 };
        let settings = [
            ("min.insync.replicas", self.min_in_sync.to_string()),
            ("cleanup.policy", if self.compacts { "compact" } else { "delete" }.into()),
            ("retention.bytes", retention_bytes.to_string()),
            ("internal.segment.bytes", self.rng.u32(300..1500).to_string()),
            ("delete.retention.ms", self.rng.u32(..100).to_string()),
            ("min.cleanable.dirty.ratio", "0.1".into()),
        ];
        let overrides = settings.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let topic = NewTopic { name: TOPIC.into(), layout: Ok(layout), overrides: Ok(overrides) };
        complete_now(self.active.controller.create_topic(topic)).unwrap();
        for process in self.nodes.iter().flat_map(|node| &node.process) {
            process.learn(usize::MAX);
        }
    }

    fn ids(&self) -> impl Iterator<Item = i32> + use<> {
        1..=self.nodes.len() as i32
    }

    fn any_id(&mut self) -> i32 {
        self.rng.i32(1..=self.nodes.len() as i32)
    }

    fn node(&self, id: i32) -> &Node {
        &self.nodes[id as usize - 1]
    }

    fn node_mut(&mut self, id: i32) -> &mut Node {
        &mut self.nodes[id as usize - 1]
    }

    fn partition_on(&self, id: i32, index: usize) -> Option<Arc<Partition>> {
        Some(self.node(id).process.as_ref()?.partition(index))
    }

    fn waits_for_sync(&self) -> bool {
        self.durability == Durability::Fsync
    }

    /// The partitions as the quorum has them.
    fn placements(&self) -> Vec<Placement> {
        self.active.learn(usize::MAX);
        (0..PARTITIONS).map(|index| self.active.partition(index).placement()).collect()
    }

    fn start(&mut self, id: i32) {
        let (link, node) = (Link::new(&self.quorum), &mut self.nodes[id as usize - 1]);
        if let Err(error) = node.start(link, self.durability, &self.clock) {
            assert!(node.disk.active_fault().is_some(), "cannot start on a sound disk: {error}");
            node.end_process();
        } else if node.process.as_ref().is_some_and(|process| process.replicas.has_offline_log()) {
            assert!(node.disk.active_fault().is_some(), "a log cannot be recovered from a sound disk");
        }
    }

    fn unfence(&self, id: i32) {
        if let Some(Process { controller, broker, metadata, .. }) = &self.node(id).process
            && !metadata.brokers().is_live(id)
        {
            // If this fails, a later step tries again.
            let _ = complete_now(controller.unfence_broker(id, broker.epoch));
        }
    }

    /// What a broker's tasks do for the in-sync sets of the partitions that it leads.
    fn keep_in_sync_sets(&self, id: i32) {
        let Some(process) = &self.node(id).process else { return };
        for partition in (0..PARTITIONS).map(|index| process.partition(index)) {
            partition.drop_laggards(MAX_LAG);
        }
        complete_now(process.replicas.send_proposals(&process.controller, process.broker));
        complete_now(process.replicas.report_failed_logs(&process.controller, process.broker));
    }

    fn maintain_logs(&mut self, id: i32, index: usize) {
        let Some(process) = &self.nodes[id as usize - 1].process else { return };
        let (replicas, partition) = (&process.replicas, process.partition(index));
        match self.rng.u8(..10) {
            0..2 => replicas.flush(&[partition], self.rng.bool()),
            2..4 => process.store_high_watermarks(),
            4 | 5 => replicas.enforce_retention(),
            // A broker hears that a replica is out of sync in far less time than a real `delete.retention.ms`.
            _ if self.compacts && process.learn(usize::MAX) => _ = replicas.compact(),
            6 | 7 if !self.compacts => {
                let before = partition.bounds().map_or(0, |bounds| self.rng.i64(0..=bounds.high_watermark.0));
                let _ = complete_now(partition.delete_records(Some(Offset(before))));
            }
            _ => {}
        }
    }

    fn step(&mut self) -> Result<(), Violation> {
        self.clock.advance(1);
        let (id, index, client) =
            (self.any_id(), self.rng.usize(..PARTITIONS), self.rng.usize(..self.clients.len()));
        let is_down = self.node(id).process.is_none();
        match self.rng.u8(..100) {
            _ if self.rng.u16(..1000) < self.fault_rate => self.inject_fault(id),
            0..5 => self.mend_links_of(id),
            5..9 if is_down => self.start(id),
            // An operator restarts a broker whose disk is failing.
            5 if self.node(id).disk.active_fault().is_some() => self.node_mut(id).end_process(),
            9..14 if is_down || self.node(id).process.as_ref().is_some_and(|it| !it.learn(0)) => {
                self.fence(id)
            }
            5..14 => self.unfence(id),
            14..26 => _ = self.node(id).process.as_ref().map(|process| process.learn(fastrand::usize(1..4))),
            26..34 => self.keep_in_sync_sets(id),
            34 => self.quorum.lock().deliver_late_change(),
            35..40 => self.maintain_logs(id, index),
            40..45 => self.deliver_delayed_message(),
            45..48 => self.read_committed(id, index)?,
            48..50 => self.produce_unacknowledged(index),
            50..65 => {
                self.choose_request(client);
                self.send_request(client);
            }
            _ => (0..PARTITIONS).for_each(|index| self.fetch(id, index)),
        }
        if self.bug == Some(Bug::ShrinkWithoutController) {
            self.stop_waiting_for_dropped_followers(id, index);
        }
        self.observe()
    }

    fn stop_waiting_for_dropped_followers(&self, id: i32, index: usize) -> Option<()> {
        let partition = self.partition_on(id, index)?;
        let (proposal, bounds) = (partition.in_sync_proposal()?, partition.bounds().ok()?);
        for broker_id in partition.in_sync_replicas() {
            if proposal.in_sync.iter().all(|(staying, _)| *staying != broker_id) {
                let _ = partition.record_follower_fetch(FollowerFetch {
                    broker_id,
                    broker_epoch: self
                        .node(id)
                        .process
                        .as_ref()?
                        .metadata
                        .brokers()
                        .registration(broker_id)?
                        .epoch,
                    leader_epoch: proposal.leader_epoch,
                    log_start_offset: bounds.log_start_offset,
                    log_end_offset: bounds.log_end_offset,
                });
            }
        }
        Some(())
    }

    /// Ends the processes that have crashed, reads all that has become readable on any broker, and answers the producers.
    fn observe(&mut self) -> Result<(), Violation> {
        for node in &mut self.nodes {
            for index in 0..PARTITIONS {
                let (false, Some(process)) = (node.has_crashed(), &mut node.process) else { break };
                let (partition, audited) = (process.partition(index), &mut process.audited[index]);
                self.history.check_bounds(index, &partition)?;
                let Ok(bounds) = partition.bounds() else { continue };
                if bounds.high_watermark > *audited {
                    let Ok(consumed) = consume(&partition, *audited, Isolation::ReadUncommitted) else {
                        assert!(node.disk.active_fault().is_some(), "cannot read from a sound disk");
                        continue;
                    };
                    for (offset, entry, _) in consumed {
                        self.history.note(index, offset, entry)?;
                    }
                }
                *audited = bounds.high_watermark;
            }
            if node.has_crashed() {
                node.end_process();
            }
        }
        (0..self.clients.len()).try_for_each(|client| self.take_answer(client))
    }

    /// Reads the last few records, from a leader or a follower.
    fn read_committed(&mut self, id: i32, index: usize) -> Result<(), Violation> {
        let Some(partition) = self.partition_on(id, index) else { return Ok(()) };
        let audited = self.node(id).process.as_ref().unwrap().audited[index];
        if !partition.bounds().is_ok_and(|bounds| bounds.high_watermark == audited) {
            return Ok(());
        }
        let consumed = consume(&partition, audited + -self.rng.i64(1..20), Isolation::ReadCommitted);
        consumed.map_or(Ok(()), |consumed| self.history.check_committed(index, &consumed))
    }

    /// Ends the faults, and lets everybody work until each producer has written once more and all replicas are in sync.
    fn heal(&mut self) -> Result<(), Violation> {
        self.is_healing = true;
        for id in self.ids() {
            if self.node(id).fault.is_some() {
                self.node_mut(id).end_process();
            }
            if self.node(id).process.is_none() {
                self.start(id);
            }
            self.mend_links_of(id);
        }
        let mut has_written = vec![false; self.clients.len()];
        let mut quiet_rounds = 0;
        for _ in 0..ROUNDS_TO_HEAL {
            self.clock.advance(5);
            for id in self.ids() {
                self.node(id).process.as_ref().unwrap().learn(usize::MAX);
                self.unfence(id);
                (0..PARTITIONS).for_each(|index| self.fetch(id, index));
                self.keep_in_sync_sets(id);
                self.observe()?;
            }
            for (client, has_written) in has_written.iter_mut().enumerate() {
                self.end_transaction(client);
                if self.clients[client].request.is_none() && !std::mem::replace(has_written, true) {
                    self.choose_request(client);
                }
                self.send_request(client);
            }
            let is_whole = |placement: &Placement| {
                placement.sets.as_ref().unwrap().in_sync.len() == placement.replicas.len()
            };
            let is_quiet = self.clients.iter().all(|client| client.request.is_none())
                && self.placements().iter().all(is_whole);
            // The followers need one more fetch to hear of the last high watermark.
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
            if quiet_rounds == 3 {
                return Ok(());
            }
        }
        let waiting = self.clients.iter().filter(|client| client.request.is_some()).count();
        Err(Violation::NoProgress(format!("{waiting} producers wait, with {:?}", self.placements())))
    }

    fn check_every_replica(&mut self) -> Result<(), Violation> {
        for (index, placement) in self.placements().into_iter().enumerate() {
            let end = self.partition_on(placement.leader.unwrap(), index).unwrap().log_end_offset().unwrap();
            for id in placement.replicas {
                let partition = self.partition_on(id, index).unwrap();
                let bounds = partition.bounds().unwrap();
                if bounds.last_stable_offset != end {
                    return Err(Violation::NoProgress(format!(
                        "broker {id} has {bounds:?}, and its leader {end}"
                    )));
                }
                let consumed = consume(&partition, Offset(0), Isolation::ReadCommitted).unwrap();
                for (offset, entry, _) in &consumed {
                    self.history.note(index, *offset, *entry)?;
                }
                self.history.check_committed(index, &consumed)?;
                if self.compacts {
                    self.history.check_last_values(index, &consumed)?;
                } else {
                    self.history.check_complete(index, &consumed)?;
                }
            }
        }
        Ok(())
    }

    /// Returns how many records became readable while the faults lasted.
    fn run(mut self) -> Result<usize, Violation> {
        (0..STEPS).try_for_each(|_| self.step())?;
        let records = self.history.entry_count();
        self.heal()?;
        self.check_every_replica().map(|()| records)
    }
}

#[test]
fn whatever_fails_a_cluster_keeps_what_it_has_acknowledged_and_heals() {
    let (seeds, records) = (testkit::simulation_seeds(0..25), AtomicUsize::new(0));
    testkit::simulate(seeds.clone(), |seed| {
        let run = Cluster::new(seed, None).run();
        records.fetch_add(run.unwrap_or_else(|violation| panic!("{violation}")), Relaxed);
    });
    // One seed alone may keep the cluster down for most of its steps.
    assert!(records.into_inner() >= 20 * seeds.skip(1).count(), "the faults leave too little work to check");
}

#[test]
fn the_seeds_that_have_shown_a_fault_show_none() {
    testkit::simulate([1566], |seed| _ = Cluster::new(seed, None).run().unwrap());
}

#[test]
fn each_planted_bug_is_caught_losing_a_record() {
    for bug in [Bug::TruncateToWatermark, Bug::ElectOutsideSet, Bug::ShrinkWithoutController] {
        let first = (0..300).find_map(|seed| Some((seed, Cluster::new(seed, Some(bug)).run().err()?)));
        let (seed, violation) = first.unwrap_or_else(|| panic!("{bug:?} goes unnoticed"));
        println!("{bug:?} with seed {seed}: {violation}");
        assert!(matches!(violation, Violation::Lost(_) | Violation::TwoValues(..)));
        Cluster::new(seed, None).run().expect("the same seed passes without the bug");
    }
}

#[test]
fn a_former_leader_forgets_its_own_tail_though_the_new_leader_has_deleted_those_offsets() {
    let mut clusters = (0..).map(|seed| Cluster::new(seed, None));
    let mut cluster = clusters.find(|it| !it.compacts && it.nodes.len() == 3).unwrap();
    cluster.is_healing = true;
    let [former, leader] = [1, 2].map(|id| cluster.partition_on(id, 0).unwrap());
    let transactional_client = PARTITIONS;
    cluster.choose_request(transactional_client);
    cluster.send_request(transactional_client);
    assert_eq!(former.log().open_transactions().len(), 1);

    cluster.fence(1);
    for process in cluster.nodes.iter().flat_map(|node| &node.process) {
        process.learn(usize::MAX);
    }
    for _ in 0..3 {
        cluster.produce_unacknowledged(0);
        cluster.fetch(3, 0);
    }
    let former_end = former.log_end_offset().unwrap();
    complete_now(leader.delete_records(Some(former_end))).unwrap();
    for _ in 0..5 {
        cluster.fetch(1, 0);
    }

    assert_eq!(former.log_end_offset().unwrap(), leader.log_end_offset().unwrap());
    assert_eq!(former.log().open_transactions().len(), 0);
}

#[test]
fn a_replica_that_has_moved_away_and_back_is_reported_when_it_fails_again() {
    let cluster = (0..).map(|seed| Cluster::new(seed, None)).find(|it| it.nodes.len() == 3).unwrap();
    let process = cluster.node(3).process.as_ref().unwrap();
    let report = || {
        complete_now(process.replicas.report_failed_logs(&process.controller, process.broker));
        cluster.placements().remove(0).sets.unwrap().failed
    };
    process.partition(0).take_offline(&LogError::NotSynced);
    assert_eq!(report(), [3]);

    for target in [vec![1, 2], vec![1, 2, 3]] {
        let moves = [((TOPIC, 0), Some(target))];
        complete_now(cluster.active.controller.reassign(&moves, true)).remove(0).unwrap();
        process.learn(usize::MAX);
    }
    assert!(report().is_empty());

    process.partition(0).take_offline(&LogError::NotSynced);
    assert_eq!(report(), [3]);
}
