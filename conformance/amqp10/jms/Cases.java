import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.Topic;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.Objects;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Reads lines of a case's name and an empty queue's, and answers each with "ok" or with what went wrong. */
public final class Cases {
    private static final long PATIENCE_MS = 45_000;

    private final JMSContext context;
    private final Queue queue;

    private Cases(JMSContext context, String queueName) {
        this.context = context;
        this.queue = context.createQueue("/queues/" + queueName);
    }

    public static void main(String[] arguments) throws IOException {
        var factory = new JmsConnectionFactory("guest", "guest", arguments[0]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            try (JMSContext context = factory.createContext()) {
                new Cases(context, words[1]).run(words[0]);
                System.out.println("ok");
            } catch (JMSException | RuntimeException failure) {
                failure.printStackTrace();
                System.out.println(failure.toString().replace('\n', ' '));
            }
        }
    }

    private void run(String name) throws JMSException {
        switch (name) {
            case "bodies" -> bodies();
            case "recover" -> recover();
            case "polling" -> polling();
            case "temporary-queue" -> temporaryQueue();
            case "topic" -> topic();
            case "transactions" -> transactions();
            default -> throw new IllegalArgumentException(name);
        }
    }

    private void bodies() throws JMSException {
        context.createProducer().setProperty("count", 3).setJMSType("order").setPriority(7)
                .send(queue, "text").send(queue, new byte[300_000]).send(queue, Map.<String, Object>of("a", 1L));
        JMSConsumer consumer = context.createConsumer(queue);
        Message first = consumer.receive(PATIENCE_MS);
        expect("text", first.getBody(String.class));
        expect(3, first.getObjectProperty("count"));
        expect("order", first.getJMSType());
        expect(7, first.getJMSPriority());
        expect(300_000, consumer.receiveBody(byte[].class, PATIENCE_MS).length);
        expect(Map.of("a", 1L), consumer.receiveBody(Map.class, PATIENCE_MS));
    }

    private void recover() throws JMSException {
        context.createProducer().send(queue, "a");
        try (JMSContext manual = context.createContext(JMSContext.CLIENT_ACKNOWLEDGE)) {
            JMSConsumer consumer = manual.createConsumer(queue);
            expect("a", text(consumer));
            manual.recover();
            Message again = consumer.receive(PATIENCE_MS);
            expect(true, again.getJMSRedelivered());
            again.acknowledge();
        }
        expect(null, context.createConsumer(queue).receiveNoWait());
    }

    /** A receive that finds nothing drains the link. */
    private void polling() {
        JMSConsumer consumer = context.createConsumer(queue);
        expect(null, consumer.receiveNoWait());
        expect(null, consumer.receive(10));
        context.createProducer().send(queue, "a");
        expect("a", text(consumer));
    }

    private void temporaryQueue() throws JMSException {
        TemporaryQueue replies = context.createTemporaryQueue();
        context.createProducer().setJMSReplyTo(replies).send(queue, "request");
        Message request = context.createConsumer(queue).receive(PATIENCE_MS);
        context.createProducer().send(request.getJMSReplyTo(), "reply");
        try (JMSConsumer consumer = context.createConsumer(replies)) {
            expect("reply", text(consumer));
        }
        replies.delete();
    }

    private void topic() {
        Topic topic = context.createTopic("/exchanges/amq.topic/jms-news");
        JMSConsumer first = context.createConsumer(topic);
        JMSConsumer second = context.createConsumer(topic);
        context.createProducer().send(topic, "a");
        expect("a", text(first));
        expect("a", text(second));
    }

    private void transactions() throws JMSException {
        context.createProducer().send(queue, "job");
        try (JMSContext transacted = context.createContext(JMSContext.SESSION_TRANSACTED)) {
            JMSConsumer consumer = transacted.createConsumer(queue);
            expect("job", text(consumer));
            transacted.createProducer().send(queue, "undone");
            transacted.rollback();
            Message again = consumer.receive(PATIENCE_MS);
            expect("job", again.getBody(String.class));
            expect(true, again.getJMSRedelivered());
            transacted.createProducer().send(queue, "result");
            transacted.commit();
        }
        JMSConsumer consumer = context.createConsumer(queue);
        expect("result", text(consumer));
        expect(null, consumer.receiveNoWait());
    }

    private static String text(JMSConsumer consumer) {
        return consumer.receiveBody(String.class, PATIENCE_MS);
    }

    private static void expect(Object expected, Object found) {
        if (!Objects.equals(expected, found)) {
            throw new IllegalStateException("expected " + expected + ", and found " + found);
        }
    }
}
