use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset};

use crate::consumer::list_of;
use crate::{Result, TIMEOUT};

/// A transactional producer.
pub struct Transactions(BaseProducer);

impl Transactions {
    pub fn init(mut config: ClientConfig, transactional_id: &str) -> Result<Self> {
        let producer: BaseProducer = config.set("transactional.id", transactional_id).create()?;
        producer.init_transactions(TIMEOUT)?;
        Ok(Self(producer))
    }

    pub fn begin(&self, topic: &str, values: &[String]) -> Result<()> {
        self.0.begin_transaction()?;
        for value in values {
            self.0.send(BaseRecord::<(), _>::to(topic).payload(value)).map_err(|(error, _)| error)?;
        }
        Ok(self.0.flush(TIMEOUT)?)
    }

    pub fn send_offset(&self, mut config: ClientConfig, group: &str, topic: &str, offset: i64) -> Result<()> {
        let consumer: BaseConsumer = config.set("group.id", group).create()?;
        let group = consumer.group_metadata().ok_or("no group")?;
        Ok(self.0.send_offsets_to_transaction(
            &list_of(topic, 0, Offset::Offset(offset))?,
            &group,
            TIMEOUT,
        )?)
    }

    pub fn end(&self, commit: bool) -> Result<()> {
        Ok(if commit { self.0.commit_transaction(TIMEOUT) } else { self.0.abort_transaction(TIMEOUT) }?)
    }
}
