package example;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.AMQP;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.ReturnedMessage;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.CommandLineRunner;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;

/** A message is safe when it was confirmed and not returned: an unroutable one is confirmed too. */
@Component
@Order(1)
class ConfirmsAndReturns implements CommandLineRunner {

    private final RabbitTemplate rabbit;
    private final Queue orders;

    ConfirmsAndReturns(RabbitTemplate rabbit, Queue orders) {
        this.rabbit = rabbit;
        this.orders = orders;
    }

    @Override
    public void run(String... args) throws Exception {
        rabbit.setReturnsCallback(returned -> System.out.println("returned: " + returned.getReplyText()));

        var routable = new CorrelationData("order-1");
        var unroutable = new CorrelationData("order-2");
        rabbit.convertAndSend("", orders.getName(), "carrots", routable);
        rabbit.convertAndSend("", "example.spring.nowhere", "clover", unroutable);

        Assert.state(routable.getFuture().get(30, SECONDS).ack(), "order-1 was refused");
        Assert.state(unroutable.getFuture().get(30, SECONDS).ack(), "order-2 was refused");

        // A return arrives before its confirm, so by now it is known.
        ReturnedMessage returned = unroutable.getReturned();
        Assert.state(returned != null && returned.getReplyCode() == AMQP.NO_ROUTE, "order-2 was not returned");
        Assert.state(routable.getReturned() == null, "order-1 was returned");
        Assert.state("carrots".equals(rabbit.receiveAndConvert(orders.getName())), "order-1 was not queued");
        System.out.println("order-1 was confirmed and queued; order-2 was returned, then confirmed");
    }
}
