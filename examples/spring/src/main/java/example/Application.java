package example;

import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** Declares the queues, runs each demonstration once, and fails if one of them does. */
@SpringBootApplication
public class Application {

    public static void main(String[] args) {
        SpringApplication.run(Application.class, args).close();
    }

    @Bean
    Queue orders() {
        return throwawayQueue().build();
    }

    @Bean
    Queue rankedJobs() {
        return throwawayQueue().maxPriority(5).build();
    }

    @Bean
    Queue slowJobs() {
        return throwawayQueue().withArgument("x-consumer-timeout", 1_000).build();
    }

    /** A fresh name keeps runs apart, and the broker deletes the queue a minute after its last use. */
    private static QueueBuilder throwawayQueue() {
        return QueueBuilder.durable().expires(60_000);
    }
}
