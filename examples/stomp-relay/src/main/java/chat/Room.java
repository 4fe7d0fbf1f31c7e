package chat;

import org.springframework.messaging.handler.annotation.MessageExceptionHandler;
import org.springframework.messaging.handler.annotation.MessageMapping;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.messaging.simp.annotation.SendToUser;
import org.springframework.stereotype.Controller;

@Controller
class Room {
    private static final int MAX_LENGTH = 140;

    record Line(String from, String text) {}

    /** Every page gets the line, through the broker's topic exchange. */
    @MessageMapping("/say")
    @SendTo("/topic/room")
    Line say(Line line) {
        if (line.text().length() > MAX_LENGTH) {
            throw new IllegalArgumentException("A line has at most " + MAX_LENGTH + " characters.");
        }
        return new Line(line.from(), line.text().strip());
    }

    /** Only the page that sent the line gets this. Spring adds its session's id to the routing key. */
    @MessageExceptionHandler
    @SendToUser(destinations = "/exchange/amq.direct/notices", broadcast = false)
    Line refuse(IllegalArgumentException error) {
        return new Line("The server", error.getMessage());
    }
}
