import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** A transactional producer. */
final class Transactions {
    private final Producer<String, String> producer;

    Transactions(Map<String, Object> config) {
        producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
    }

    void begin(Protocol.Request request) throws ExecutionException, InterruptedException {
        producer.beginTransaction();
        for (String value : request.values()) {
            producer.send(new ProducerRecord<>(request.topic(), value)).get();
        }
    }

    void sendOffset(Protocol.Request request, ConsumerGroupMetadata group) {
        producer.sendOffsetsToTransaction(Map.of(request.source(), new OffsetAndMetadata(request.offset())), group);
    }

    void end(boolean commit) {
        if (commit) {
            producer.commitTransaction();
        } else {
            producer.abortTransaction();
        }
    }
}
