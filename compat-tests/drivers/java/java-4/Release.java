import java.util.Map;
import java.util.function.Supplier;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;

/** What 4.x does in its own way. */
final class Release {
    private Release() {}

    static void subscribeByPattern(Supplier<Consumer<byte[], byte[]>> member, String pattern) {
        member.get().subscribe(new SubscriptionPattern(pattern), new Handovers());
    }

    static ShareMember joinShareGroup(Map<String, Object> config, String topic) {
        return new ExplicitShareMember(config, topic);
    }
}
