//! Why a producer should be idempotent. The broker stores a record and loses its reply, so the producer
//! sends the record again. A plain producer's is then stored twice, and an idempotent one's once.
//!
//!     ottla --faults --topic payments
//!     cargo run -p ottla-examples --bin lost-reply -- localhost:9092 http://localhost:9192 payments

use std::error::Error;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

const TIMEOUT: Duration = Duration::from_secs(30);

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [bootstrap, url, topic] = &args[..] else {
        return Err("usage: lost-reply HOST:PORT HTTP_URL TOPIC".into());
    };
    for (name, is_idempotent) in [("plain", "false"), ("idempotent", "true")] {
        let producer: BaseProducer = ClientConfig::new()
            .set("bootstrap.servers", bootstrap)
            .set("client.id", name)
            .set("enable.idempotence", is_idempotent)
            .create()?;
        let end = || producer.client().fetch_watermarks(topic, 0, TIMEOUT).map(|(_, end)| end);
        let before = end()?;

        let rule = format!(r#"{{"api":"Produce","client_id":"{name}","action":"lose-reply","times":1}}"#);
        ureq::post(format!("{url}/api/faults")).send(rule)?;
        producer
            .send(BaseRecord::<(), _>::to(topic).partition(0).payload(name))
            .map_err(|(error, _)| error)?;
        producer.flush(TIMEOUT)?;

        println!("the {name} producer sent 1 record, and the topic gained {}", end()? - before);
    }
    Ok(())
}
