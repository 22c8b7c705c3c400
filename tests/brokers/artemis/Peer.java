import jakarta.jms.*;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.activemq.artemis.api.core.JsonUtil;
import org.apache.activemq.artemis.api.jms.ActiveMQJMSClient;
import org.apache.activemq.artemis.api.jms.management.JMSManagementHelper;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;
import org.apache.activemq.artemis.json.*;
import org.apache.activemq.artemis.utils.JsonLoader;

/**
 * A Core JMS application. Each line of stdin is a request, answered by one line that holds a JSON array.
 * A PLACE is "topic": NAME or "queue": NAME.
 *
 * <pre>
 * {"write": [{"text" | "bytes" | "map" | "stream" | "object", "properties"}, ...], PLACE}
 * {"listen": LISTENER, PLACE, "group", "selector"}
 * {"read": LISTENER, "count": N}                      gives the messages, and closes the listener
 * {"manage": OPERATION, "resource", "arguments"}      gives the result
 * </pre>
 */
@SuppressWarnings("deprecation")
public class Peer {
  static final Map<String, MessageConsumer> listeners = new HashMap<>();
  static Session session;

  public static void main(String[] arguments) throws Exception {
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    // Without a window, a listener takes only the messages that it is asked to read.
    try (var factory = new ActiveMQConnectionFactory(arguments[0] + "?consumerWindowSize=0");
        var connection = factory.createConnection()) {
      connection.start();
      session = connection.createSession();
      for (String line; (line = in.readLine()) != null; ) {
        try {
          out.println(serve(JsonUtil.readJsonObject(line)).build());
        } catch (Exception error) {
          out.println(error.toString().replace('\n', ' '));
        }
      }
    }
  }

  static JsonArrayBuilder serve(JsonObject request) throws Exception {
    var answer = JsonLoader.createArrayBuilder();
    if (request.containsKey("write")) {
      try (var producer = session.createProducer(place(request))) {
        var messages = request.getJsonArray("write");
        for (int index = 0; index < messages.size(); index++) producer.send(build(messages.getJsonObject(index)));
      }
    } else if (request.containsKey("listen")) {
      String selector = request.getString("selector", null), group = request.getString("group", null);
      listeners.put(request.getString("listen"), group == null
          ? session.createConsumer(place(request), selector)
          : session.createSharedDurableConsumer((Topic) place(request), group, selector));
    } else if (request.containsKey("read")) {
      try (var listener = listeners.remove(request.getString("read"))) {
        for (int left = request.getInt("count"); left > 0; left--) {
          answer.add(describe(Objects.requireNonNull(listener.receive(60_000), "no message came")));
        }
      }
    } else {
      answer.add(String.valueOf(manage(request)));
    }
    return answer;
  }

  static Destination place(JsonObject request) throws JMSException {
    return request.containsKey("queue")
        ? session.createQueue(request.getString("queue"))
        : session.createTopic(request.getString("topic"));
  }

  static Message build(JsonObject given) throws JMSException {
    Message message = session.createMessage();
    if (given.containsKey("text")) {
      message = session.createTextMessage(given.getString("text"));
    } else if (given.containsKey("object")) {
      message = session.createObjectMessage(given.getString("object"));
    } else if (given.containsKey("bytes")) {
      var bytes = session.createBytesMessage();
      bytes.writeBytes(Base64.getDecoder().decode(given.getString("bytes")));
      message = bytes;
    } else if (given.containsKey("map")) {
      var map = session.createMapMessage();
      for (var entry : given.getJsonObject("map").entrySet()) map.setObject(entry.getKey(), plain(entry.getValue()));
      message = map;
    } else if (given.containsKey("stream")) {
      var stream = session.createStreamMessage();
      for (var item : given.getJsonArray("stream")) stream.writeObject(plain(item));
      message = stream;
    }
    if (given.containsKey("correlation_id")) message.setJMSCorrelationID(given.getString("correlation_id"));
    if (given.containsKey("properties")) {
      for (var entry : given.getJsonObject("properties").entrySet()) {
        message.setObjectProperty(entry.getKey(), plain(entry.getValue()));
      }
    }
    return message;
  }

  static JsonObjectBuilder describe(Message message) throws JMSException {
    var properties = JsonLoader.createObjectBuilder();
    for (Object name : Collections.list((Enumeration<?>) message.getPropertyNames())) {
      JsonUtil.addToObject((String) name, message.getObjectProperty((String) name), properties);
    }
    var described = JsonLoader.createObjectBuilder()
        .add("properties", properties)
        .add("id", message.getJMSMessageID())
        .add("priority", message.getJMSPriority())
        .add("durable", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
    JsonUtil.addToObject("correlation_id", message.getJMSCorrelationID(), described);
    if (message instanceof TextMessage text) {
      JsonUtil.addToObject("text", text.getText(), described);
    } else if (message instanceof BytesMessage bytes) {
      described.add("bytes", Base64.getEncoder().encodeToString(bytes.getBody(byte[].class)));
    }
    return described;
  }

  static Object manage(JsonObject request) throws Exception {
    var replies = session.createTemporaryQueue();
    try (var consumer = session.createConsumer(replies);
        var producer = session.createProducer(ActiveMQJMSClient.createQueue("activemq.management"))) {
      var call = session.createMessage();
      call.setJMSReplyTo(replies);
      var arguments = request.getJsonArray("arguments").stream().map(Peer::plain).toArray();
      JMSManagementHelper.putOperationInvocation(call, request.getString("resource"), request.getString("manage"), arguments);
      producer.send(call, DeliveryMode.NON_PERSISTENT, Message.DEFAULT_PRIORITY, 0);
      var reply = Objects.requireNonNull(consumer.receive(60_000), "no reply came");
      var result = JMSManagementHelper.getResult(reply);
      if (!JMSManagementHelper.hasOperationSucceeded(reply)) throw new IOException(String.valueOf(result));
      return result;
    } finally {
      replies.delete();
    }
  }

  static Object plain(JsonValue value) {
    if (value instanceof JsonString text) return text.getString();
    if (value instanceof JsonNumber number) return number.intValue();
    return value.getValueType() == JsonValue.ValueType.TRUE;
  }
}
