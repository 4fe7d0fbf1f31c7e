package guarantees;

import static guarantees.Client.PATIENCE_SECONDS;
import static guarantees.Client.expect;
import static guarantees.Client.id;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;

/** Four consumers share a queue. One account's slow message holds up that account, and no other. */
@Component
@Order(5)
class OrderPerKey implements CommandLineRunner {

    private final BlockingQueue<String> finished = new LinkedBlockingQueue<>();
    private final CompletableFuture<Void> bobIsDone = new CompletableFuture<>();
    private final Client client;
    private final Queue accounts;

    OrderPerKey(Client client, Queue accounts) {
        this.client = client;
        this.accounts = accounts;
    }

    @RabbitListener(queues = "#{accounts.name}", concurrency = "4")
    void apply(Message message) throws Exception {
        if (id(message).equals("ann-1")) {
            bobIsDone.get(PATIENCE_SECONDS, SECONDS);
        }
        finished.add(id(message));
        if (id(message).equals("bob-1")) {
            bobIsDone.complete(null);
        }
    }

    @Override
    public void run(String... args) throws Exception {
        String queue = client.bind(accounts);
        client.send(queue, "ann-1", Map.of("account", "ann"));
        client.send(queue, "ann-2", Map.of("account", "ann"));
        client.send(queue, "bob-1", Map.of("account", "bob"));

        for (String wanted : List.of("bob-1", "ann-1", "ann-2")) {
            expect("the next to finish", finished.poll(PATIENCE_SECONDS, SECONDS), wanted);
        }
        System.out.println("order       ann-2 waited for ann-1, and bob-1 did not");
    }
}
