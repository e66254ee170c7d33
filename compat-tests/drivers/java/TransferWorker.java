import java.io.IOException;
import java.io.OutputStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The transfer worker (see ../README.md) on Apache Kafka's own client. */
final class TransferWorker {
    private static final int MAX_TRANSFERS_AT_ONCE = 5;

    private final Producer<String, String> producer;
    private final Consumer<String, String> consumer;

    private TransferWorker(String bootstrap, String name) {
        Map<String, Object> producing = config(bootstrap);
        producing.put("transactional.id", name);
        producing.put("transaction.timeout.ms", 600_000);
        producer = new KafkaProducer<>(producing, new StringSerializer(), new StringSerializer());
        producer.initTransactions();

        Map<String, Object> consuming = config(bootstrap);
        consuming.put("group.id", "bank");
        consuming.put("group.instance.id", name);
        consuming.put("heartbeat.interval.ms", 200);
        consuming.put("enable.auto.commit", false);
        consuming.put("auto.offset.reset", "earliest");
        consuming.put("isolation.level", "read_committed");
        consuming.put("max.poll.records", MAX_TRANSFERS_AT_ONCE);
        consumer = new KafkaConsumer<>(consuming, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of("transfers"));
    }

    public static void main(String[] args) throws IOException {
        Thread worker = new Thread(() -> new TransferWorker(args[0], args[1]).work(args[2]));
        worker.setUncaughtExceptionHandler((thread, error) -> {
            System.err.println(error);
            Runtime.getRuntime().halt(1);
        });
        worker.start();
        System.in.transferTo(OutputStream.nullOutputStream());
        Runtime.getRuntime().halt(0);
    }

    private static Map<String, Object> config(String bootstrap) {
        return new HashMap<>(Map.of(
                "bootstrap.servers", bootstrap,
                "reconnect.backoff.ms", 10,
                "reconnect.backoff.max.ms", 50,
                "retry.backoff.ms", 10,
                "retry.backoff.max.ms", 50));
    }

    private void work(String run) {
        for (long number = 0; ; number++) {
            ConsumerRecords<String, String> transfers = ConsumerRecords.empty();
            while (transfers.isEmpty()) {
                transfers = consumer.poll(Duration.ofMillis(100));
            }
            String transaction = run + "-" + number;
            if (number % 4 == 0) {
                book(transfers, transaction + "-doomed");
                producer.abortTransaction();
            }
            book(transfers, transaction);
            producer.commitTransaction();
            System.out.println(transaction);
        }
    }

    /** All of a transaction but its end. */
    private void book(ConsumerRecords<String, String> transfers, String transaction) {
        producer.beginTransaction();
        Map<TopicPartition, OffsetAndMetadata> positions = new HashMap<>();
        for (var transfer : transfers) {
            String entry = transfer.value() + " " + transaction + " " + transfers.count();
            for (String ledger : List.of("debits", "credits")) {
                producer.send(new ProducerRecord<>(ledger, transfer.value(), entry));
            }
            var source = new TopicPartition(transfer.topic(), transfer.partition());
            positions.put(source, new OffsetAndMetadata(transfer.offset() + 1));
        }
        producer.sendOffsetsToTransaction(positions, consumer.groupMetadata());
        producer.flush();
    }
}
