package failover;

import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.core.Queue;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;

/** Ordinary listeners on a follower of a cluster, with no retries and no deduplication. */
@SpringBootApplication
public class Application {

    static final String QUOTES = "example.quotes";
    static final String REPORTS = "example.reports";

    public static void main(String[] args) {
        new SpringApplicationBuilder(Application.class).properties("spring.config.name=failover").run(args).close();
    }

    @Bean
    Queue quotes() {
        return new Queue(QUOTES);
    }

    @Bean
    Queue reports() {
        return new Queue(REPORTS);
    }

    @Bean
    Queue notices() {
        return new AnonymousQueue();
    }
}
