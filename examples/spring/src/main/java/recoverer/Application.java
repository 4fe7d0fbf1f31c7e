package recoverer;

import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecoverer;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;

/** A listener with Spring's own retries, which moves what still fails to an error queue. */
@SpringBootApplication
public class Application {

    static final String ORDERS = "example.orders";
    static final String ERRORS = "example.orders.errors";
    static final String RECEIPTS = "example.orders.receipts";

    public static void main(String[] args) {
        new SpringApplicationBuilder(Application.class).properties("spring.config.name=recoverer").run(args).close();
    }

    @Bean
    Queue orders() {
        return QueueBuilder.durable(ORDERS)
                .withArgument("x-deduplication-window", "1h")
                .withArgument("x-ledger-ttl", "1h")
                .build();
    }

    @Bean
    Queue errors() {
        return new Queue(ERRORS);
    }

    @Bean
    Queue receipts() {
        return new Queue(RECEIPTS);
    }

    @Bean
    MessageRecoverer recoverer(RabbitTemplate rabbit) {
        return new RepublishMessageRecoverer(rabbit, "", ERRORS);
    }
}
