package streams;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.stream.Message;
import com.rabbitmq.stream.MessageHandler.Context;
import java.util.ArrayList;
import java.util.List;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.stereotype.Component;

/** Notes each event, and stores its offset in the broker. */
@Component
class Audit {

    static final String ID = "audit";

    private final List<Integer> events = new ArrayList<>();

    @RabbitListener(id = ID, queues = Application.EVENTS, autoStartup = "false")
    synchronized void event(Message message, Context context) {
        events.add(Integer.valueOf(new String(message.getBodyAsBinary(), UTF_8)));
        context.storeOffset();
    }

    synchronized List<Integer> events() {
        return List.copyOf(events);
    }
}
