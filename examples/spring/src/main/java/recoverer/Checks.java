package recoverer;

import static recoverer.Application.ERRORS;
import static recoverer.Application.ORDERS;
import static recoverer.Application.RECEIPTS;

import com.fasterxml.jackson.annotation.JsonProperty;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.CommandLineRunner;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;
import tools.jackson.databind.json.JsonMapper;

/** Follows one order into the error queue and back, and fails if the broker reports it wrongly. */
@Component
record Checks(RabbitTemplate rabbit, Warehouse warehouse) implements CommandLineRunner {

    private static final long PATIENCE_MILLISECONDS = 60_000;

    record Receipt(String outcome, int attempts, @JsonProperty("set_aside_in") String setAsideIn) {}

    @Override
    public void run(String... args) throws Exception {
        String id = "order-" + UUID.randomUUID();
        var operator = new Operator(ORDERS, id);
        Message order = MessageBuilder.withBody("carrots".getBytes())
                .setContentType("text/plain")
                .setMessageId(id)
                .setHeader("x-receipt-to", RECEIPTS)
                .build();

        rabbit.send(ORDERS, order);
        expect("the first receipt", nextReceipt(), new Receipt("set_aside", 1, ERRORS));
        expect("the listener's calls", warehouse.calls(), 3);
        expect("the order's standing", operator.standing(), "dead");
        System.out.println("recoverer   an order failed three times, was set aside, and is dead");

        warehouse.open();
        expect("the replayed messages", operator.replayFrom(ERRORS), 1);
        expect("the receipt after the replay", nextReceipt(), new Receipt("acked", 2, null));
        expect("the order's standing", operator.standing(), "done");
        System.out.println("replay      it was sent back from the error queue, and is done");

        rabbit.send(ORDERS, order);
        expect("the producer's second attempt", nextReceipt(), new Receipt("duplicate", 0, null));
        expect("the listener's calls", warehouse.calls(), 4);
        expect(
                "the order's history",
                operator.events(),
                List.of("published", "delivered", "set_aside", "published", "delivered", "acked", "duplicate"));
        System.out.println("duplicates  the producer's second attempt was dropped");
    }

    private Receipt nextReceipt() {
        return JsonMapper.shared().readValue(take(RECEIPTS).getBody(), Receipt.class);
    }

    private Message take(String queue) {
        return Objects.requireNonNull(rabbit.receive(queue, PATIENCE_MILLISECONDS), "no message came to " + queue);
    }

    private static void expect(String what, Object found, Object wanted) {
        Assert.state(wanted.equals(found), what + ": " + found + ", instead of " + wanted);
    }
}
