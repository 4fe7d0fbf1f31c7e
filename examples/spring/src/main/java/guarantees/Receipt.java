package guarantees;

import com.fasterxml.jackson.annotation.JsonProperty;
import org.springframework.amqp.core.Message;
import tools.jackson.databind.json.JsonMapper;

/** The part of a receipt that the demonstrations look at. */
record Receipt(@JsonProperty("message_id") String messageId, String outcome, int attempts) {

    static Receipt of(Message message) {
        return JsonMapper.shared().readValue(message.getBody(), Receipt.class);
    }
}
