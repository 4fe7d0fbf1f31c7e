package guarantees;

import static guarantees.Client.expect;

import java.util.Map;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;

/** The consumer only acks. The broker tells the producer. */
@Component
@Order(4)
record Receipts(Client client) implements CommandLineRunner {

    @Override
    public void run(String... args) throws Exception {
        String queue = client.plainQueue();
        String outcomes = client.plainQueue();
        client.send(queue, "i-1", Map.of("x-receipt-to", outcomes));
        client.take(queue);

        expect("the receipt", Receipt.of(client.take(outcomes)), new Receipt("i-1", "acked", 1));
        System.out.println("receipts    the producer learned that its message was acked");
    }
}
