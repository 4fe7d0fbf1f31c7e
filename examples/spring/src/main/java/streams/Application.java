package streams;

import com.rabbitmq.stream.OffsetSpecification;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.rabbit.stream.config.SuperStream;
import org.springframework.rabbit.stream.listener.ConsumerCustomizer;

/** A stream and a super stream, which are declared over AMQP 0-9-1 and used through the stream protocol. */
@SpringBootApplication
public class Application {

    static final String EVENTS = "example.events";
    static final String INVOICES = "example.invoices";
    static final int PARTITIONS = 3;

    public static void main(String[] args) {
        new SpringApplicationBuilder(Application.class).properties("spring.config.name=streams").run(args).close();
    }

    @Bean
    Queue events() {
        return QueueBuilder.durable(EVENTS).stream().withArgument("x-max-age", "7D").build();
    }

    @Bean
    SuperStream invoices() {
        return new SuperStream(INVOICES, PARTITIONS);
    }

    /** A listener resumes after the offset that is stored under its id. Without one, it starts at the beginning. */
    @Bean
    ConsumerCustomizer storedOffsets() {
        return (id, consumer) -> consumer.name(id).offset(OffsetSpecification.first()).manualTrackingStrategy();
    }
}
