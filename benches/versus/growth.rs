//! How ottla's CPU time per record, and its memory, grow with partitions and with connections.

use crate::Plan;
use crate::common::consumer::Consumer;
use crate::common::payload::Payload;
use crate::common::producers::{Limit, Producers};
use crate::common::server::Server;
use crate::common::table::Target::Beside;
use crate::common::table::{Table, measure};
use crate::common::topic::Topic;
use crate::common::usage::Cost;
use crate::traffic::{deliver_one, measured, repeat_for};

const FEW: &str = "with 10";
const MANY: &str = "with 1,000";
const PER_RECORD: &str = "CPU µs/record";

pub fn measure_growth(plan: &Plan) -> Table {
    let mut table = Table::new("ottla from 10 to 1,000 partitions or connections", &[FEW, MANY], MANY);
    let payload = &Payload::one_record();
    let limit = Limit::time(plan.round_time, payload);
    for (column, count) in [(FEW, 10), (MANY, 1000)].repeat(plan.slow_rounds) {
        let mut add = |name, unit, sample| table.add(measure(name, unit, &[Beside(FEW)]), column, sample);

        let (server, topic, mut producers) = start(count, 1, payload);
        add("Partitions: produce", PER_RECORD, micros_each(measured(&server, || producers.run(1, limit))));
        let mut consumers = [Consumer::connect(&server, &topic, payload)];
        consumers[0].read_to(producers.end_offsets());
        let deliver = || deliver_one(&mut producers, &mut consumers);
        let tailing = measured(&server, || repeat_for(plan.round_time, deliver));
        add("Partitions: produce, and tail them all", PER_RECORD, micros_each(tailing));
        add("Partitions: resident memory", "MiB", server.usage().resident_mib());
        producers.verify(&server, &topic);
        drop(server);

        let (server, topic, mut producers) = start(10, count, payload);
        add("Connections: produce", PER_RECORD, micros_each(measured(&server, || producers.run(1, limit))));
        add("Connections: resident memory", "MiB", server.usage().resident_mib());
        producers.verify(&server, &topic);
    }
    table
}

/// A new broker whose partitions have their files.
fn start(partitions: usize, connections: usize, payload: &Payload) -> (Server, Topic, Producers) {
    let server = Server::ottla(&[]);
    let topic = Topic::create(&server, partitions);
    let mut producers = Producers::connect(&server, &topic, connections, payload);
    producers.run(1, Limit::requests(partitions.max(connections)));
    (server, topic, producers)
}

fn micros_each((records, cost): (f64, Cost)) -> f64 {
    cost.cpu.as_secs_f64() * 1e6 / records
}
