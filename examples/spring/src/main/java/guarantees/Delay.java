package guarantees;

import static guarantees.Client.expect;
import static guarantees.Client.id;

import java.util.Map;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;

/** Spring's support for RabbitMQ's delayed-message plugin works as it is. */
@Component
@Order(7)
record Delay(Client client, AmqpAdmin admin) implements CommandLineRunner {

    private static final String LATER = "example.spring.later";

    @Override
    public void run(String... args) throws Exception {
        String queue = client.plainQueue();
        admin.declareExchange(ExchangeBuilder.directExchange(LATER).delayed().build());
        admin.declareBinding(new Binding(queue, Binding.DestinationType.QUEUE, LATER, queue, null));

        long started = System.nanoTime();
        boolean confirmed = client.publish(LATER, queue, "d-1", Map.of("x-delay", 500));
        expect("d-1 was confirmed", confirmed, true);
        expect("the delivery", id(client.take(queue)), "d-1");
        expect("the delay was kept", System.nanoTime() - started >= 490_000_000, true);
        admin.deleteExchange(LATER);
        System.out.println("delay       a message arrived after its delay of 500 ms");
    }
}
