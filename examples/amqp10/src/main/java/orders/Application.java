package orders;

import com.rabbitmq.client.amqp.Connection;
import com.rabbitmq.client.amqp.Environment;
import com.rabbitmq.client.amqp.impl.AmqpEnvironmentBuilder;

/** RabbitMQ's Java client for AMQP 1.0. It exits non-zero unless all that it shows has happened. */
public final class Application {
    private Application() {}

    public static void main(String[] arguments) throws Exception {
        String url = System.getenv().getOrDefault("AMQP_URL", "amqp://guest:guest@localhost:5672/");
        // To this client, a slash alone is the virtual host with the empty name.
        String uri = url.replaceFirst("/$", "");
        try (Environment environment = new AmqpEnvironmentBuilder().build();
                Connection connection = environment.connectionBuilder().uri(uri).build()) {
            Invoices.run(connection);
            Events.run(connection);
            Prices.run(connection);
        }
    }
}
