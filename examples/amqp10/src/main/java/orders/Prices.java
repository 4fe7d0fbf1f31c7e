package orders;

import static orders.Checks.await;
import static orders.Checks.bytes;
import static orders.Checks.check;
import static orders.Checks.text;

import com.rabbitmq.client.amqp.Connection;
import com.rabbitmq.client.amqp.Message;
import com.rabbitmq.client.amqp.Requester;
import com.rabbitmq.client.amqp.Responder;

/** A request and its reply. The client uses direct reply-to, so the reply goes through no queue. */
final class Prices {
    private Prices() {}

    static void run(Connection connection) throws Exception {
        String requests = connection.management().queue().exclusive(true).declare().name();
        Responder responder = connection.responderBuilder().requestQueue(requests).handler(Prices::quote).build();
        try (responder;
                Requester requester = connection.requesterBuilder().requestAddress().queue(requests).requester().build()) {
            Message reply = await(requester.publish(requester.message(bytes("tea"))));
            check("the request is answered", "tea: 3 EUR", text(reply));
        }
    }

    private static Message quote(Responder.Context context, Message request) {
        return context.isRequesterAlive(request) ? context.message(bytes(text(request) + ": 3 EUR")) : null;
    }
}
