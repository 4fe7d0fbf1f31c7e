package guarantees;

import static guarantees.Client.expect;

import com.rabbitmq.client.Channel;
import java.util.Map;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;

/**
 * A job outlasts its {@code x-consumer-timeout} by renewing its lease. That takes the listener's own channel: a
 * {@code RabbitTemplate} would use another. The key {@code *} also covers any jobs that it has prefetched.
 */
@Component
@Order(6)
record Lease(Client client, Queue reports) implements CommandLineRunner {

    @RabbitListener(queues = "#{reports.name}")
    void work(Message job, Channel channel) throws Exception {
        for (int step = 0; step < 14; step++) {
            Thread.sleep(250); // One step of the work.
            channel.basicPublish("amq.leveret.lease", "*", null, new byte[0]);
        }
    }

    @Override
    public void run(String... args) throws Exception {
        String outcomes = client.plainQueue();
        client.send(client.bind(reports), "r-1", Map.of("x-receipt-to", outcomes));

        expect("the job's end", Receipt.of(client.take(outcomes)), new Receipt("r-1", "acked", 1));
        System.out.println("lease       a job of 3.5 s outlasted a timeout of 2 s");
    }
}
