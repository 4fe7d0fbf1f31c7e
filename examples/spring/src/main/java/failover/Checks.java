package failover;

import static failover.Application.QUOTES;
import static failover.Application.REPORTS;

import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.CommandLineRunner;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;

/** Keeps requests going for as long as a long job runs, and fails on any exception, loss or repeat. */
@Component
record Checks(RabbitTemplate rabbit, ConnectionFactory factory, Queue notices, Listeners listeners)
        implements CommandLineRunner {

    private static final long PATIENCE_SECONDS = 60;

    @Override
    public void run(String... args) throws Exception {
        var connection = factory.createConnection().getDelegate();
        rabbit.convertAndSend(REPORTS, "annual");
        Assert.state(listeners.reportBegun.await(PATIENCE_SECONDS, TimeUnit.SECONDS), "the job did not begin");

        int count = 0;
        long longestNanos = 0;
        while (!listeners.reportDone.await(10, TimeUnit.MILLISECONDS)) {
            long began = System.nanoTime();
            String number = String.valueOf(count++);
            rabbit.convertAndSend(notices.getName(), number);
            expect("a reply", rabbit.convertSendAndReceive(QUOTES, number), "quote " + number);
            longestNanos = Math.max(longestNanos, System.nanoTime() - began);
            if (count == 20) {
                System.out.println("failover    kill the leader now");
            }
        }

        // A repeat of the first job would come before this one.
        rabbit.convertAndSend(REPORTS, "next");
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS);
        while ((listeners.reports.size() < 2 || listeners.notices.size() < count) && System.nanoTime() < deadline) {
            Thread.sleep(10);
        }
        List<Integer> numbers = IntStream.range(0, count).boxed().toList();
        expect("the requests", listeners.quotes, numbers);
        expect("the anonymous queue's messages", listeners.notices, numbers);
        expect("the jobs", listeners.reports, List.of("annual", "next"));
        Assert.state(connection.isOpen(), "the connection was closed");
        System.out.printf(
                "failover    %d requests and a long job ran once each; the longest wait was %d ms%n",
                count, TimeUnit.NANOSECONDS.toMillis(longestNanos));
    }

    private static void expect(String what, Object found, Object wanted) {
        Assert.state(wanted.equals(found), what + ": " + found + ", instead of " + wanted);
    }
}
