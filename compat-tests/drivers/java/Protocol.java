import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.reflect.TypeToken;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.protocol.Errors;

/** The driver protocol (see ../README.md). */
final class Protocol {
    static final Duration POLL_TIME = Duration.ofMillis(50);
    private static final Gson JSON = new GsonBuilder()
            .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
            .serializeNulls()
            .create();
    /** For every client that the driver makes. */
    static final Map<String, String> SETTINGS = JSON.fromJson(
            System.getenv().getOrDefault("DRIVER_SETTINGS", "{}"), new TypeToken<Map<String, String>>() {});

    /** Keys, values and header values are in base64. */
    record Entry(int partition, long offset, long timestamp, String key, String value, List<List<String>> headers) {
        static Entry of(ConsumerRecord<byte[], byte[]> got) {
            List<List<String>> headers = new ArrayList<>();
            got.headers().forEach(header -> headers.add(List.of(header.key(), encode(header.value()))));
            return new Entry(
                    got.partition(), got.offset(), got.timestamp(), encode(got.key()), encode(got.value()), headers);
        }
    }

    record Delivery(Entry record, short count) {}

    record Handover(boolean assigned, List<Integer> partitions, long atMicros) {}

    /** The client has no way to do what was asked. */
    static final class Lacks extends RuntimeException {
        private static final long serialVersionUID = 1;

        Lacks(String reason) {
            super(reason);
        }
    }

    /** The fields of every operation; each sends only its own. */
    record Request(
            String op, String topic, int partition, int partitions, long offset, int count, long timestamp,
            String codec, boolean byKeyLength, List<Entry> records, Map<String, String> settings,
            String group, String clientId, boolean autoCommit, String name, String value,
            boolean readCommitted, String transactionalId, List<String> values, boolean commit,
            List<String> verdicts) {

        TopicPartition source() {
            return new TopicPartition(topic, partition);
        }
    }

    private Protocol() {}

    public static void main(String[] args) throws InterruptedException {
        BlockingQueue<String> lines = new LinkedBlockingQueue<>();
        new Thread(() -> {
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(lines::add);
            System.exit(0);
        }).start();
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });

        Driver driver = new Driver(args[0]);
        while (true) {
            while (driver.isPolling() && lines.isEmpty()) {
                driver.poll().forEach(entry -> write("record", entry));
            }
            answer(driver, JSON.fromJson(lines.take(), Request.class));
        }
    }

    private static void answer(Driver driver, Request request) {
        try {
            write("ok", driver.handle(request));
        } catch (Lacks lack) {
            write("lacks", lack.getMessage());
        } catch (Exception error) {
            write("error", Map.of("message", error.toString(), "code", Errors.forException(error).code()));
        }
    }

    static void write(String kind, Object body) {
        System.out.println(JSON.toJson(Collections.singletonMap(kind, body)));
    }

    static byte[] decode(String text) {
        return text == null ? null : Base64.getDecoder().decode(text);
    }

    static String encode(byte[] bytes) {
        return bytes == null ? null : Base64.getEncoder().encodeToString(bytes);
    }
}
