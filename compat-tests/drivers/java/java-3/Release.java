import java.util.Map;
import java.util.function.Supplier;
import org.apache.kafka.clients.consumer.Consumer;

/** What 3.x does in its own way. */
final class Release {
    private Release() {}

    static void subscribeByPattern(Supplier<Consumer<byte[], byte[]>> member, String pattern) {
        throw new Protocol.Lacks("it matches patterns itself");
    }

    static ShareMember joinShareGroup(Map<String, Object> config, String topic) {
        throw new Protocol.Lacks("its share consumer is a preview, on a protocol version that Kafka has dropped");
    }
}
