package example;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ShutdownSignalException;
import java.util.concurrent.CompletableFuture;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;

/**
 * A listener that holds a job past the queue's {@code x-consumer-timeout} loses its channel. The job is
 * requeued, Spring opens another channel, and the listener gets the job again.
 */
@Component
@Order(3)
class AckTimeout implements CommandLineRunner {

    /** Long enough for RabbitMQ too, which looks for overdue deliveries only once a minute. */
    private static final int PATIENCE_SECONDS = 90;

    private final CompletableFuture<ShutdownSignalException> channelClosed = new CompletableFuture<>();
    private final CompletableFuture<String> finishedJob = new CompletableFuture<>();
    private final RabbitTemplate rabbit;
    private final Queue slowJobs;

    AckTimeout(RabbitTemplate rabbit, Queue slowJobs) {
        this.rabbit = rabbit;
        this.slowJobs = slowJobs;
    }

    @RabbitListener(queues = "#{slowJobs.name}", ackMode = "MANUAL")
    void work(
            String job,
            Channel channel,
            @Header(AmqpHeaders.DELIVERY_TAG) long deliveryTag,
            @Header(AmqpHeaders.REDELIVERED) boolean redelivered)
            throws Exception {
        if (redelivered) {
            channel.basicAck(deliveryTag, false);
            finishedJob.complete(job);
        } else {
            // The first attempt is stuck until the broker gives up on it.
            channel.addShutdownListener(channelClosed::complete);
            channelClosed.get(PATIENCE_SECONDS, SECONDS);
        }
    }

    @Override
    public void run(String... args) throws Exception {
        rabbit.convertAndSend(slowJobs.getName(), "annual report");

        ShutdownSignalException signal = channelClosed.get(PATIENCE_SECONDS, SECONDS);
        boolean timedOut = signal.getReason() instanceof AMQP.Channel.Close close
                && close.getReplyCode() == AMQP.PRECONDITION_FAILED
                && close.getReplyText().contains("timed out");
        Assert.state(timedOut, "the channel closed for another reason: " + signal.getMessage());

        Assert.state("annual report".equals(finishedJob.get(30, SECONDS)), "another job was redelivered");
        System.out.println("the slow job timed out, was redelivered, and was then acknowledged");
    }
}
