import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.testcontainers.kafka.ConfluentKafkaContainer;
import org.testcontainers.kafka.KafkaContainer;
import org.testcontainers.utility.DockerImageName;

/**
 * Starts an image with one of Testcontainers' Kafka classes, produces a value, and prints what it consumes.
 *
 * <p>Arguments: IMAGE VALUE apache|confluent|deprecated
 */
final class RoundTrip {
    private static final String TOPIC = "orders";

    public static void main(String[] args) throws ExecutionException, InterruptedException {
        DockerImageName image = DockerImageName.parse(args[0]);
        String value = args[1];
        switch (args[2]) {
            case "apache" -> {
                try (var kafka = new KafkaContainer(image.asCompatibleSubstituteFor("apache/kafka"))) {
                    kafka.start();
                    roundTrip(kafka.getBootstrapServers(), value);
                }
            }
            case "confluent" -> {
                try (var kafka = new ConfluentKafkaContainer(asConfluent(image))) {
                    kafka.start();
                    roundTrip(kafka.getBootstrapServers(), value);
                }
            }
            case "deprecated" -> {
                @SuppressWarnings("deprecation")
                var kafka = new org.testcontainers.containers.KafkaContainer(asConfluent(image));
                try (kafka) {
                    kafka.start();
                    roundTrip(kafka.getBootstrapServers(), value);
                }
            }
            default -> throw new IllegalArgumentException("no such class: " + args[2]);
        }
    }

    private static DockerImageName asConfluent(DockerImageName image) {
        return image.asCompatibleSubstituteFor("confluentinc/cp-kafka");
    }

    private static void roundTrip(String servers, String value) throws ExecutionException, InterruptedException {
        Map<String, Object> writing = Map.of("bootstrap.servers", servers);
        try (var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(TOPIC, value)).get();
        }
        Map<String, Object> reading =
                Map.of("bootstrap.servers", servers, "group.id", "readers", "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(TOPIC));
            consumer.poll(Duration.ofMinutes(1)).forEach(record -> System.out.println(record.value()));
        }
    }
}
