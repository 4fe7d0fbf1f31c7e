package example;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;

/** Higher priorities come first. One above the queue's maximum counts as the maximum, so 10 follows the 5s. */
@Component
@Order(2)
class Priorities implements CommandLineRunner {

    private static final List<Integer> SENT = List.of(3, 1, 5, 5, 10, 4);
    private static final List<String> EXPECTED = List.of("5", "5", "10", "4", "3", "1");

    private final RabbitTemplate rabbit;
    private final Queue rankedJobs;

    Priorities(RabbitTemplate rabbit, Queue rankedJobs) {
        this.rabbit = rabbit;
        this.rankedJobs = rankedJobs;
    }

    @Override
    public void run(String... args) throws Exception {
        for (int priority : SENT) {
            var sending = new CorrelationData();
            rabbit.convertAndSend("", rankedJobs.getName(), String.valueOf(priority), with(priority), sending);
            Assert.state(sending.getFuture().get(30, SECONDS).ack(), "a job was refused");
        }

        List<Object> received = Stream.generate(() -> rabbit.receiveAndConvert(rankedJobs.getName()))
                .takeWhile(Objects::nonNull)
                .toList();
        System.out.println("priorities " + SENT + " arrived as " + received);
        Assert.state(received.equals(EXPECTED), "they should have arrived as " + EXPECTED);
    }

    private static MessagePostProcessor with(int priority) {
        return message -> {
            message.getMessageProperties().setPriority(priority);
            return message;
        };
    }
}
