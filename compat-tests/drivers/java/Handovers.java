import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.common.TopicPartition;

/** Tells the test of each partition that comes or goes. A lost one counts as revoked. */
final class Handovers implements ConsumerRebalanceListener {
    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report(true, partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report(false, partitions);
    }

    private static void report(boolean assigned, Collection<TopicPartition> partitions) {
        var numbers = partitions.stream().map(TopicPartition::partition).toList();
        long now = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
        Protocol.write("handover", new Protocol.Handover(assigned, numbers, now));
    }
}
