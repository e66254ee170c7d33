import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.ShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A share consumer that holds its records until the test gives its verdicts. */
final class ExplicitShareMember implements ShareMember {
    private final ShareConsumer<byte[], byte[]> consumer;
    private final List<ConsumerRecord<byte[], byte[]>> held = new ArrayList<>();

    ExplicitShareMember(Map<String, Object> config, String topic) {
        config.put("share.acknowledgement.mode", "explicit");
        consumer = new KafkaShareConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(List.of(topic));
    }

    @Override
    public List<Protocol.Delivery> acquire() {
        held.clear();
        consumer.poll(Protocol.POLL_TIME).forEach(held::add);
        return held.stream()
                .map(got -> new Protocol.Delivery(Protocol.Entry.of(got), got.deliveryCount().orElseThrow()))
                .toList();
    }

    @Override
    public void acknowledge(List<String> verdicts) {
        for (int i = 0; i < held.size(); i++) {
            consumer.acknowledge(held.get(i), AcknowledgeType.valueOf(verdicts.get(i).toUpperCase(Locale.ROOT)));
        }
        for (var failure : consumer.commitSync().values()) {
            if (failure.isPresent()) {
                throw failure.get();
            }
        }
    }

    @Override
    public void leave() {
        consumer.close();
    }
}
