package orders;

import static orders.Checks.bytes;
import static orders.Checks.check;
import static orders.Checks.next;
import static orders.Checks.publish;
import static orders.Checks.text;

import com.rabbitmq.client.amqp.Connection;
import com.rabbitmq.client.amqp.Consumer;
import com.rabbitmq.client.amqp.Management;
import com.rabbitmq.client.amqp.Message;
import com.rabbitmq.client.amqp.Publisher;
import com.rabbitmq.client.amqp.Publisher.Status;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.LinkedBlockingQueue;

/** A queue with deduplication and retry delays, and a receipt for the publisher. */
final class Invoices {
    private Invoices() {}

    static void run(Connection connection) throws Exception {
        Management management = connection.management();
        management.exchange("billing").type(Management.ExchangeType.DIRECT).declare();
        management.queue("billing.invoices").type(Management.QueueType.QUORUM)
                .argument("x-deduplication-window", "1h")
                .argument("x-delayed-retry-intervals", "100ms,300ms")
                .declare();
        management.binding().sourceExchange("billing").destinationQueue("billing.invoices").key("invoice").bind();
        String outcomes = management.queue().exclusive(true).declare().name();

        try (Publisher publisher = connection.publisherBuilder().build()) {
            UUID id = UUID.randomUUID();
            for (String attempt : List.of("the invoice", "its duplicate")) {
                Message invoice = publisher.message(bytes("42 EUR")).messageId(id).annotation("x-receipt-to", outcomes)
                        .toAddress().exchange("billing").key("invoice").message();
                check(attempt + " is accepted", Status.ACCEPTED, publish(publisher, invoice));
            }
            Message stray = publisher.message(bytes("?")).durable(false).toAddress().exchange("billing").key("other").message();
            check("an unroutable message is released", Status.RELEASED, publish(publisher, stray));
        }
        check("the queue has the invoice once", 1L, management.queueInfo("billing.invoices").messageCount());

        var receipts = new LinkedBlockingQueue<String>();
        Consumer reader = connection.consumerBuilder().queue(outcomes).messageHandler((context, receipt) -> {
            context.accept();
            receipts.add(text(receipt));
        }).build();
        Consumer worker = connection.consumerBuilder().queue("billing.invoices").messageHandler(Invoices::work).build();
        try (reader; worker) {
            check("the duplicate has a receipt", true, next(receipts).contains("\"outcome\":\"duplicate\""));
            check("the invoice is done at the second attempt", true,
                    next(receipts).contains("\"outcome\":\"acked\",\"attempts\":2"));
        }
        management.queueDelete("billing.invoices");
        management.exchangeDelete("billing");
    }

    /** Fails the first attempt, and leaves a note for the next. */
    private static void work(Consumer.Context context, Message invoice) {
        if (invoice.hasAnnotation("x-opt-reason")) {
            context.accept();
        } else {
            boolean hasFailed = true;
            context.requeue(Map.of("x-opt-reason", "the printer is busy"), hasFailed);
        }
    }
}
