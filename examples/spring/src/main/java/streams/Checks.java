package streams;

import static java.nio.charset.StandardCharsets.UTF_8;
import static streams.Application.EVENTS;
import static streams.Application.INVOICES;
import static streams.Application.PARTITIONS;

import com.rabbitmq.stream.Environment;
import com.rabbitmq.stream.Message;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.boot.CommandLineRunner;
import org.springframework.rabbit.stream.producer.RabbitStreamTemplate;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;

/** Stops and starts consumers, and fails on any loss or repeat. */
@Component
record Checks(
        AmqpAdmin admin,
        Environment environment,
        RabbitStreamTemplate events,
        RabbitListenerEndpointRegistry listeners,
        Audit audit)
        implements CommandLineRunner {

    private static final long PATIENCE_SECONDS = 60;
    private static final int CUSTOMERS = 20;

    @Override
    public void run(String... args) throws Exception {
        // Reading removes nothing from a stream, so an earlier run's messages would still be there.
        admin.deleteQueue(EVENTS);
        IntStream.range(0, PARTITIONS).forEach(partition -> admin.deleteQueue(INVOICES + "-" + partition));
        admin.initialize();

        resumeFromStoredOffset();
        try (var invoices = new RabbitStreamTemplate(environment, INVOICES)) {
            invoices.setSuperStreamRouting(Checks::customer);
            sharePartitions(invoices);
        }
    }

    private void resumeFromStoredOffset() throws Exception {
        var listener = listeners.getListenerContainer(Audit.ID);
        for (int end : List.of(100, 200)) {
            send(events, end - 100, end);
            listener.start();
            await("the events", () -> audit.events().size() >= end);
            listener.stop();
        }
        Assert.state(audit.events().equals(numbers(200)), "the events were " + audit.events());
        System.out.println("streams     a listener was stopped after 100 of 200 events, and resumed with the next");
    }

    private void sharePartitions(RabbitStreamTemplate invoices) throws Exception {
        Biller first = new Biller(environment);
        Biller second = new Biller(environment);

        first.container.start();
        send(invoices, 0, 100);
        await("the first invoices", () -> first.invoices().size() >= 100);

        second.container.start();
        await("a partition to move", () -> first.partitions.size() == 2 && second.partitions.size() == 1);
        send(invoices, 100, 200);
        await("the shared invoices", () -> both(first, second).size() >= 200);

        first.container.stop();
        send(invoices, 200, 300);
        await("the last invoices", () -> both(first, second).size() >= 300);
        second.container.stop();

        // Partitions only ever moved from the first to the second, so this list has each customer's order.
        List<Integer> billed = both(first, second);
        for (int customer = 0; customer < CUSTOMERS; customer++) {
            Assert.state(of(customer, billed).equals(of(customer, numbers(300))), "the invoices were " + billed);
        }
        System.out.printf(
                "streams     two consumers took %d and %d of a super stream's 300 invoices, each once and in order%n",
                first.invoices().size(), second.invoices().size());
    }

    private static void send(RabbitStreamTemplate template, int from, int to) throws Exception {
        var confirms = IntStream.range(from, to).mapToObj(number -> template.convertAndSend("" + number)).toList();
        for (var confirm : confirms) {
            Assert.state(confirm.get(PATIENCE_SECONDS, TimeUnit.SECONDS), "a message was not confirmed");
        }
    }

    private static String customer(Message invoice) {
        return "customer " + Integer.parseInt(new String(invoice.getBodyAsBinary(), UTF_8)) % CUSTOMERS;
    }

    private static List<Integer> numbers(int count) {
        return IntStream.range(0, count).boxed().toList();
    }

    private static List<Integer> both(Biller first, Biller second) {
        return Stream.concat(first.invoices().stream(), second.invoices().stream()).toList();
    }

    private static List<Integer> of(int customer, List<Integer> invoices) {
        return invoices.stream().filter(invoice -> invoice % CUSTOMERS == customer).toList();
    }

    private static void await(String what, BooleanSupplier condition) throws InterruptedException {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS);
        while (!condition.getAsBoolean()) {
            Assert.state(System.nanoTime() < deadline, "waited in vain for " + what);
            Thread.sleep(10);
        }
    }
}
