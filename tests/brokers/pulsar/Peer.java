import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.*;

/** The official client. It answers each JSON line on stdin with one on stdout; bytes are base64. */
public class Peer {
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] arguments) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var client = PulsarClient.builder().serviceUrl(arguments[0]).build()) {
            for (String line; (line = requests.readLine()) != null; ) {
                System.out.write(JSON.writeValueAsBytes(answer(client, JSON.readTree(line))));
                System.out.println();
            }
        }
    }

    private static JsonNode answer(PulsarClient client, JsonNode request) {
        try {
            return request.has("write") ? write(client, request) : read(client, request);
        } catch (Exception error) {
            return JSON.createObjectNode().put("error", error.toString());
        }
    }

    /** {"write": TOPIC, "messages": [...], "compression"?, "batch"?: COUNT, "chunk"?: BYTES} gives the ids. */
    private static JsonNode write(PulsarClient client, JsonNode request) throws Exception {
        var builder = client.newProducer()
                .topic(request.get("write").asText())
                .compressionType(CompressionType.valueOf(request.path("compression").asText("NONE")))
                .compressionMinMsgBodySize(0)
                .batchingMaxMessages(request.path("batch").asInt(1000))
                .batchingMaxPublishDelay(1, TimeUnit.HOURS);
        if (request.has("chunk")) {
            builder.enableBatching(false).enableChunking(true).chunkMaxMessageSize(request.get("chunk").asInt());
        }
        try (var producer = builder.create()) {
            List<CompletableFuture<MessageId>> sends = new ArrayList<>();
            for (JsonNode message : request.get("messages")) {
                var next = producer.newMessage().value(message.get("payload").binaryValue());
                if (message.hasNonNull("key")) {
                    next.key(message.get("key").asText());
                }
                if (message.hasNonNull("key_bytes")) {
                    next.keyBytes(message.get("key_bytes").binaryValue());
                }
                message.path("properties").properties().forEach(it -> next.property(it.getKey(), it.getValue().asText()));
                sends.add(next.sendAsync());
            }
            producer.flush();
            ArrayNode ids = JSON.createArrayNode();
            sends.forEach(send -> ids.add(send.join().toString()));
            return ids;
        }
    }

    /** {"read": TOPIC, "count": N} gives the topic's first N messages. */
    private static JsonNode read(PulsarClient client, JsonNode request) throws Exception {
        var builder = client.newConsumer()
                .topic(request.get("read").asText())
                .subscriptionName(UUID.randomUUID().toString())
                .subscriptionMode(SubscriptionMode.NonDurable)
                .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest);
        try (var consumer = builder.subscribe()) {
            ArrayNode messages = JSON.createArrayNode();
            while (messages.size() < request.get("count").asInt()) {
                var message = consumer.receive(60, TimeUnit.SECONDS);
                ObjectNode read = messages.addObject();
                read.put("id", message.getMessageId().toString());
                read.put("key", message.getKey());
                read.put("payload", message.getValue());
                read.set("properties", JSON.valueToTree(message.getProperties()));
            }
            return messages;
        }
    }
}
