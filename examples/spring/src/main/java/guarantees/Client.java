package guarantees;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.Map;
import java.util.Objects;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.DirectExchange;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.stereotype.Component;
import org.springframework.util.Assert;

/** What the demonstrations share: an exchange that nacks what it cannot route, and a safe publish. */
@Component
class Client implements DisposableBean {

    static final String EXCHANGE = "example.spring";
    static final int PATIENCE_SECONDS = 30;

    private final RabbitTemplate rabbit;
    private final AmqpAdmin admin;
    private final DirectExchange exchange;

    Client(RabbitTemplate rabbit, AmqpAdmin admin) {
        this.rabbit = rabbit;
        this.admin = admin;
        rabbit.setMandatory(false); // The nack says all that a return would.
        exchange = ExchangeBuilder.directExchange(EXCHANGE).withArgument("x-on-unroutable", "nack").build();
        admin.declareExchange(exchange);
    }

    /** Binds a queue to the exchange by its name, and returns that. */
    String bind(Queue queue) {
        admin.declareQueue(queue);
        admin.declareBinding(BindingBuilder.bind(queue).to(exchange).withQueueName());
        return queue.getName();
    }

    String plainQueue() {
        return bind(Application.durableQueue().build());
    }

    /** True once the broker has the message on disk. Spring's messages are persistent by default. */
    boolean publish(String to, String key, String id, Map<String, Object> headers) throws Exception {
        Message message = MessageBuilder.withBody(new byte[0]).setMessageId(id).copyHeaders(headers).build();
        var sending = new CorrelationData();
        rabbit.send(to, key, message, sending);
        return sending.getFuture().get(PATIENCE_SECONDS, SECONDS).ack();
    }

    void send(String key, String id, Map<String, Object> headers) throws Exception {
        Assert.state(publish(EXCHANGE, key, id, headers), id + " was refused");
    }

    /** The next message of a queue, already acked. */
    Message take(String queue) {
        return Objects.requireNonNull(rabbit.receive(queue, SECONDS.toMillis(PATIENCE_SECONDS)), "no message came");
    }

    static String id(Message message) {
        return message.getMessageProperties().getMessageId();
    }

    static void expect(String what, Object found, Object wanted) {
        Assert.state(wanted.equals(found), what + ": " + found + ", instead of " + wanted);
    }

    @Override
    public void destroy() {
        admin.deleteExchange(EXCHANGE);
    }
}
