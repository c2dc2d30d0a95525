import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Asks of a broker what a ksqlDB server does. Statements go to a command topic in transactions,
 * and the queries that run are whatever a read_committed replay of that topic yields.
 *
 * <p>A statement is "create TOPOLOGY GUARANTEE" or "terminate TOPOLOGY". An order is "commit",
 * "abort" or "leave-open" followed by a statement, or "queries".
 */
final class CommandServer {
    private static final TopicPartition COMMANDS = new TopicPartition("commands", 0);

    private final Properties streamsSettings;
    private final KafkaConsumer<String, String> consumer;
    private final Map<String, String> guarantees = new TreeMap<>();
    private final Map<String, Query> running = new TreeMap<>();

    private CommandServer(Properties streamsSettings) {
        this.streamsSettings = streamsSettings;
        consumer = new KafkaConsumer<>(
                clientSettings("isolation.level", "read_committed"), new StringDeserializer(), new StringDeserializer());
        consumer.assign(List.of(COMMANDS));
        consumer.seekToBeginning(List.of(COMMANDS));
    }

    public static void main(String[] args) throws ExecutionException, InterruptedException, IOException {
        CommandServer server = new CommandServer(Console.settings(args));
        server.replayTo(server.committedEnd());
        for (String[] order = Console.nextOrder(); order != null; order = Console.nextOrder()) {
            if (!order[0].equals("queries")) {
                server.submit(order[0], String.join(" ", Arrays.copyOfRange(order, 1, order.length)));
            }
            Console.event("answer " + String.join(",", server.running.keySet()));
        }
        server.running.values().forEach(Query::close);
        server.consumer.close();
    }

    /** Each statement has a new producer, whose start fences any other server's statement. */
    private void submit(String ending, String statement) throws ExecutionException, InterruptedException {
        KafkaProducer<String, String> producer = new KafkaProducer<>(
                clientSettings("transactional.id", "command-server"), new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        producer.beginTransaction();
        replayTo(committedEnd());
        RecordMetadata written =
                producer.send(new ProducerRecord<>(COMMANDS.topic(), COMMANDS.partition(), "statement", statement)).get();
        switch (ending) {
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            case "leave-open" -> {
                return;
            }
            default -> throw new IllegalArgumentException("unknown order '" + ending + "'");
        }
        producer.close();
        replayTo(written.offset() + 1);
    }

    /** Reads up to an offset before it acts, so a query that was terminated never starts. */
    private void replayTo(long end) {
        while (consumer.position(COMMANDS) < end) {
            for (ConsumerRecord<String, String> command : consumer.poll(Duration.ofMillis(100))) {
                String[] words = command.value().split(" ");
                switch (words[0]) {
                    case "create" -> guarantees.put(words[1], words[2]);
                    case "terminate" -> guarantees.remove(words[1]);
                    default -> throw new IllegalArgumentException("unknown statement '" + command.value() + "'");
                }
            }
        }
        for (String name : List.copyOf(running.keySet())) {
            if (!guarantees.containsKey(name)) {
                running.remove(name).close();
            }
        }
        guarantees.keySet().forEach(name -> running.computeIfAbsent(name, this::start));
    }

    private Query start(String topology) {
        Properties settings = new Properties();
        settings.putAll(streamsSettings);
        settings.put("application.id", "query-" + topology);
        settings.put("processing.guarantee", guarantees.get(topology));
        return new Query(List.of(topology), settings);
    }

    private long committedEnd() {
        return consumer.endOffsets(List.of(COMMANDS)).get(COMMANDS);
    }

    private Map<String, Object> clientSettings(String key, String value) {
        return Map.of("bootstrap.servers", streamsSettings.getProperty("bootstrap.servers"), key, value);
    }
}
