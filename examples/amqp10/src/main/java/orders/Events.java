package orders;

import static orders.Checks.bytes;
import static orders.Checks.check;
import static orders.Checks.next;
import static orders.Checks.publish;
import static orders.Checks.text;

import com.rabbitmq.client.amqp.Connection;
import com.rabbitmq.client.amqp.Consumer;
import com.rabbitmq.client.amqp.ConsumerBuilder.StreamOffsetSpecification;
import com.rabbitmq.client.amqp.Management;
import com.rabbitmq.client.amqp.Publisher;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;

/** A stream, of which the broker sends only what an SQL filter wants. */
final class Events {
    private Events() {}

    static void run(Connection connection) throws Exception {
        connection.management().queue("order-events").type(Management.QueueType.STREAM).declare();
        try (Publisher publisher = connection.publisherBuilder().queue("order-events").build()) {
            for (int order = 0; order < 6; order++) {
                publish(publisher, publisher.message(bytes("order " + order))
                        .subject(order % 2 == 0 ? "order.placed" : "order.paid")
                        .property("cents", order * 1000));
            }
        }

        var found = new LinkedBlockingQueue<String>();
        Consumer auditor = connection.consumerBuilder().queue("order-events")
                .stream().offset(StreamOffsetSpecification.FIRST)
                .filter().sql("p.subject LIKE '%.paid' AND cents > 2000")
                .stream().builder()
                .messageHandler((context, event) -> {
                    context.accept();
                    found.add(text(event) + " at offset " + event.annotation("x-stream-offset"));
                })
                .build();
        try (auditor) {
            check("the filter finds the large payments", List.of("order 3 at offset 3", "order 5 at offset 5"),
                    List.of(next(found), next(found)));
        }
        connection.management().queueDelete("order-events");
    }
}
