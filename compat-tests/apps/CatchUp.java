import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A consumer that prints the values that its group has not yet read, commits, and ends.
 *
 * <p>Arguments: the broker's address, the group and the topic.
 */
public final class CatchUp {
  private CatchUp() {}

  public static void main(String[] args) {
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", args[0],
        "group.id", args[1],
        "auto.offset.reset", "earliest",
        "isolation.level", "read_committed");
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(args[2]));
      while (!isAtEnd(consumer)) {
        consumer.poll(Duration.ofMillis(100)).forEach(record -> System.out.println(record.value()));
      }
      consumer.commitSync();
    }
  }

  private static boolean isAtEnd(Consumer<?, ?> consumer) {
    var partitions = consumer.assignment();
    return !partitions.isEmpty()
        && partitions.stream().allMatch(partition -> consumer.currentLag(partition).orElse(1) == 0);
  }
}
