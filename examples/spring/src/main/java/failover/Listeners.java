package failover;

import static failover.Application.QUOTES;
import static failover.Application.REPORTS;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.stereotype.Component;

/** Each listener notes what it was called with. */
@Component
class Listeners {

    static final Duration REPORT_TIME = Duration.ofSeconds(20);

    final List<Integer> quotes = new CopyOnWriteArrayList<>();
    final List<Integer> notices = new CopyOnWriteArrayList<>();
    final List<String> reports = new CopyOnWriteArrayList<>();
    final CountDownLatch reportBegun = new CountDownLatch(1);
    final CountDownLatch reportDone = new CountDownLatch(1);

    @RabbitListener(queues = QUOTES)
    String quote(String number) {
        quotes.add(Integer.valueOf(number));
        return "quote " + number;
    }

    @RabbitListener(queues = "#{notices.name}")
    void notice(String number) {
        notices.add(Integer.valueOf(number));
    }

    @RabbitListener(queues = REPORTS)
    void report(String name) throws InterruptedException {
        reports.add(name);
        reportBegun.countDown();
        if (name.equals("annual")) {
            Thread.sleep(REPORT_TIME.toMillis());
            reportDone.countDown();
        }
    }
}
