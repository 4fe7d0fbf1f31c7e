package chat;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.event.EventListener;
import org.springframework.messaging.simp.broker.BrokerAvailabilityEvent;
import org.springframework.messaging.simp.config.MessageBrokerRegistry;
import org.springframework.web.socket.config.annotation.EnableWebSocketMessageBroker;
import org.springframework.web.socket.config.annotation.StompEndpointRegistry;
import org.springframework.web.socket.config.annotation.WebSocketMessageBrokerConfigurer;

/** A chat, as it would be written for RabbitMQ. Spring opens a STOMP connection to the broker for each page. */
@SpringBootApplication
@EnableWebSocketMessageBroker
public class Application implements WebSocketMessageBrokerConfigurer {
    private final int stompPort;

    Application(@Value("${STOMP_PORT:61613}") int stompPort) {
        this.stompPort = stompPort;
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Application.class, arguments);
        System.out.println("The pages are served.");
    }

    @Override
    public void configureMessageBroker(MessageBrokerRegistry registry) {
        registry.enableStompBrokerRelay("/topic", "/queue", "/exchange").setRelayPort(stompPort);
        registry.setApplicationDestinationPrefixes("/app");
        registry.setPreservePublishOrder(true);
    }

    @Override
    public void registerStompEndpoints(StompEndpointRegistry registry) {
        registry.addEndpoint("/ws");
        registry.setPreserveReceiveOrder(true);
    }

    @EventListener
    void report(BrokerAvailabilityEvent event) {
        System.out.println(event.isBrokerAvailable() ? "The relay is connected." : "The relay has lost the broker.");
    }
}
