package guarantees;

import static guarantees.Client.EXCHANGE;
import static guarantees.Client.expect;

import java.util.Map;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;

/** The confirm alone tells whether a queue has the message. */
@Component
@Order(1)
record Unroutable(Client client) implements CommandLineRunner {

    @Override
    public void run(String... args) throws Exception {
        String queue = client.plainQueue();
        expect("a routed message was confirmed", client.publish(EXCHANGE, queue, "o-1", Map.of()), true);
        expect("an unroutable one was confirmed", client.publish(EXCHANGE, "nowhere", "o-2", Map.of()), false);
        System.out.println("unroutable  a message that no queue took was nacked");
    }
}
