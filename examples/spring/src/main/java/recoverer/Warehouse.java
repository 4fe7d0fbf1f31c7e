package recoverer;

import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.stereotype.Component;

/** The listener, which fails until the warehouse is opened. */
@Component
class Warehouse {

    private final AtomicInteger calls = new AtomicInteger();
    private volatile boolean isOpen;

    @RabbitListener(queues = Application.ORDERS)
    void ship(String order) {
        calls.incrementAndGet();
        if (!isOpen) {
            throw new IllegalStateException("the warehouse is closed");
        }
    }

    void open() {
        isOpen = true;
    }

    int calls() {
        return calls.get();
    }
}
