package guarantees;

import static guarantees.Client.expect;
import static guarantees.Client.id;

import java.util.Map;
import org.springframework.amqp.core.Queue;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;

/** A message id is held while its message is queued, and after the ack too. */
@Component
@Order(3)
record Duplicates(Client client, Queue payments) implements CommandLineRunner {

    @Override
    public void run(String... args) throws Exception {
        String queue = client.bind(payments);
        client.send(queue, "p-1", Map.of());
        client.send(queue, "p-1", Map.of());
        expect("the first delivery", id(client.take(queue)), "p-1");
        client.send(queue, "p-1", Map.of());
        client.send(queue, "p-2", Map.of());
        expect("the second delivery", id(client.take(queue)), "p-2");
        System.out.println("duplicates  a message that was sent three times was delivered once");
    }
}
