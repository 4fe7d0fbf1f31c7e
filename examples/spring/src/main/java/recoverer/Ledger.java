package recoverer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.springframework.util.Assert;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** What the commands `leveret reconcile` and `leveret trace` say about one message. */
record Ledger(String queue, String id) {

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
