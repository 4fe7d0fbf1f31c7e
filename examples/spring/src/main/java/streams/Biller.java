package streams;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.stream.ConsumerUpdateListener;
import com.rabbitmq.stream.Environment;
import com.rabbitmq.stream.NoOffsetException;
import com.rabbitmq.stream.OffsetSpecification;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageListener;
import org.springframework.rabbit.stream.listener.StreamListenerContainer;
import org.springframework.rabbit.stream.support.StreamMessageProperties;

/** One instance of a billing service. The broker gives each partition of the invoices to one of the instances. */
final class Biller implements MessageListener {

    final StreamListenerContainer container;
    final Set<String> partitions = ConcurrentHashMap.newKeySet();
    private final List<Integer> invoices = new ArrayList<>();

    Biller(Environment environment) {
        container = new StreamListenerContainer(environment);
        container.superStream(Application.INVOICES, "billing");
        container.setupMessageListener(this);
        container.setConsumerCustomizer(
                (id, consumer) -> consumer.consumerUpdateListener(this::update).manualTrackingStrategy());
    }

    /** Goes on where the partition's last consumer stopped. */
    private OffsetSpecification update(ConsumerUpdateListener.Context context) {
        if (!context.isActive()) {
            partitions.remove(context.stream());
            return OffsetSpecification.none();
        }
        partitions.add(context.stream());
        try {
            return OffsetSpecification.offset(context.consumer().storedOffset() + 1);
        } catch (NoOffsetException e) {
            return OffsetSpecification.first();
        }
    }

    @Override
    public synchronized void onMessage(Message message) {
        invoices.add(Integer.valueOf(new String(message.getBody(), UTF_8)));
        ((StreamMessageProperties) message.getMessageProperties()).getContext().storeOffset();
    }

    synchronized List<Integer> invoices() {
        return List.copyOf(invoices);
    }
}
