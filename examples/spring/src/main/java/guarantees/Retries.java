package guarantees;

import static guarantees.Client.expect;

import java.util.Map;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;

/** When a listener throws, Spring nacks with requeue. The broker adds the retry delays. */
@Component
@Order(2)
record Retries(Client client, Queue mail) implements CommandLineRunner {

    @RabbitListener(queues = "#{mail.name}")
    void deliver(Message message) {
        if (message.getMessageProperties().getHeader("x-delivery-count") instanceof Number n && n.intValue() == 2) {
            return;
        }
        throw new IllegalStateException("the mail server is down");
    }

    @Override
    public void run(String... args) throws Exception {
        String outcomes = client.plainQueue();
        long started = System.nanoTime();
        client.send(client.bind(mail), "m-1", Map.of("x-receipt-to", outcomes));

        expect("the mail's end", Receipt.of(client.take(outcomes)), new Receipt("m-1", "acked", 3));
        expect("both retry delays were kept", System.nanoTime() - started >= 390_000_000, true);
        System.out.println("retries     a message failed twice, waited each time, and then succeeded");
    }
}
