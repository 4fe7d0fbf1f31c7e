package orders;

import com.rabbitmq.client.amqp.Message;
import com.rabbitmq.client.amqp.Publisher;
import java.nio.charset.StandardCharsets;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Waiting for the broker, and saying what must be true. */
final class Checks {
    private static final long PATIENCE_SECONDS = 30;

    private Checks() {}

    static Publisher.Status publish(Publisher publisher, Message message) throws Exception {
        var outcome = new CompletableFuture<Publisher.Status>();
        publisher.publish(message, context -> outcome.complete(context.status()));
        return await(outcome);
    }

    static <T> T await(CompletableFuture<T> future) throws Exception {
        return future.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
    }

    static <T> T next(BlockingQueue<T> arrivals) throws InterruptedException {
        return Objects.requireNonNull(arrivals.poll(PATIENCE_SECONDS, TimeUnit.SECONDS), "nothing has arrived");
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String text(Message message) {
        return new String(message.body(), StandardCharsets.UTF_8);
    }

    static void check(String claim, Object expected, Object found) {
        if (!expected.equals(found)) {
            throw new IllegalStateException(claim + ": expected " + expected + ", and found " + found);
        }
        System.out.println("ok " + claim);
    }
}
