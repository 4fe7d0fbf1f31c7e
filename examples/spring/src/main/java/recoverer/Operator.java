package recoverer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.springframework.util.Assert;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** Runs the commands `leveret reconcile`, `trace` and `replay` for one message. */
record Operator(String queue, String id) {

    /** `done`, `pending`, `dead` or `missing`. */
    String standing() throws IOException {
        return leveret(id, "reconcile", "-", "--queue", queue, "--no-header").properties().stream()
                .filter(list -> list.getValue().valueStream().map(JsonNode::asString).anyMatch(id::equals))
                .findFirst()
                .orElseThrow()
                .getKey();
    }

    List<String> events() throws IOException {
        return leveret("", "trace", id).get("events").valueStream().map(it -> it.get("event").asString()).toList();
    }

    /** Returns how many messages went back. */
    int replayFrom(String errorQueue) throws IOException {
        return leveret("", "replay", errorQueue, "--id", id).get("replayed").asInt();
    }

    private static JsonNode leveret(String input, String... arguments) throws IOException {
        var command = new ArrayList<>(List.of(System.getenv().getOrDefault("LEVERET", "leveret")));
        command.addAll(List.of(arguments));
        command.add("--json");
        Process process = new ProcessBuilder(command).start();
        try (var stdin = process.getOutputStream()) {
            stdin.write(input.getBytes(UTF_8));
        }
        byte[] output = process.getInputStream().readAllBytes();
        Assert.state(output.length > 0, command + ": " + new String(process.getErrorStream().readAllBytes(), UTF_8));
        return JsonMapper.shared().readTree(output);
    }
}
