package guarantees;

import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** Shows Leveret's end-to-end guarantees with Spring AMQP, and fails if one does not hold. */
@SpringBootApplication
public class Application {

    public static void main(String[] args) {
        SpringApplication.run(Application.class, args).close();
    }

    @Bean
    Queue mail() {
        return durableQueue().withArgument("x-delayed-retry-intervals", "100ms,300ms").build();
    }

    @Bean
    Queue payments() {
        return durableQueue().withArgument("x-deduplication-window", "1h").build();
    }

    @Bean
    Queue accounts() {
        return durableQueue().withArgument("x-group-by", "header:account").build();
    }

    @Bean
    Queue reports() {
        return durableQueue().withArgument("x-consumer-timeout", "2s").build();
    }

    /** A fresh name keeps runs apart, and the broker deletes the queue a minute after its last use. */
    static QueueBuilder durableQueue() {
        return QueueBuilder.durable().expires(60_000);
    }
}
