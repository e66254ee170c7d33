import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.DltHandler;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/**
 * A Spring Kafka listener with two retry topics and a dead-letter topic, which Spring creates.
 *
 * <p>Argument: the broker's address. The value of a record in "payments" is how many times it fails.
 */
@Configuration(proxyBeanMethods = false)
@EnableKafka
public class Payments {
  private static String broker;

  public static void main(String[] args) {
    broker = args[0];
    new AnnotationConfigApplicationContext(Payments.class, Listener.class).registerShutdownHook();
  }

  @Bean
  KafkaAdmin admin() {
    return new KafkaAdmin(Map.of("bootstrap.servers", broker));
  }

  @Bean
  KafkaTemplate<String, String> kafkaTemplate() {
    Map<String, Object> settings = Map.of("bootstrap.servers", broker);
    return new KafkaTemplate<>(
        new DefaultKafkaProducerFactory<>(settings, new StringSerializer(), new StringSerializer()));
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
    Map<String, Object> settings = Map.of("bootstrap.servers", broker, "auto.offset.reset", "earliest");
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(
        new DefaultKafkaConsumerFactory<>(settings, new StringDeserializer(), new StringDeserializer()));
    return factory;
  }

  @Bean
  TaskScheduler scheduler() {
    return new ThreadPoolTaskScheduler();
  }

  static class Listener {
    private final Map<String, Integer> attempts = new ConcurrentHashMap<>();

    @RetryableTopic(attempts = "3", backOff = @BackOff(delay = 200, multiplier = 2))
    @KafkaListener(topics = "payments", groupId = "billing")
    public void pay(ConsumerRecord<String, String> payment) {
      if (attempts.merge(payment.key(), 1, Integer::sum) <= Integer.parseInt(payment.value())) {
        throw new IllegalStateException("declined " + payment.key());
      }
      System.out.println(payment.key() + " paid from " + payment.topic());
    }

    @DltHandler
    public void giveUp(ConsumerRecord<String, String> payment) {
      System.out.println(payment.key() + " given up from " + payment.topic());
    }
  }
}
