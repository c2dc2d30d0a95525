import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.FutureTask;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * A consume-transform-produce worker: it copies "in" to "out" in upper case, aborts every fourth
 * transaction on purpose, and records all it does. An object is one life of the worker; after any
 * error the next life starts afresh, and fences it.
 */
final class Pipeline implements AutoCloseable {
    private static final String GROUP = "pipeline";
    private static final int ABORT_EVERY = 4;

    private final String transactionalId;
    private final String client;
    private final History history;
    private final KafkaProducer<String, String> producer;
    private final KafkaConsumer<String, String> consumer;
    private long txn;

    private Pipeline(Properties settings, String client) throws IOException {
        String servers = settings.getProperty("bootstrap.servers");
        this.client = client;
        transactionalId = settings.getProperty("transactional.id");
        history = new History(client, settings.getProperty("history"));
        producer = new KafkaProducer<>(
                Map.of("bootstrap.servers", servers, "transactional.id", transactionalId),
                new StringSerializer(), new StringSerializer());
        String protocol = settings.getProperty("group.protocol");
        Map<String, Object> config = new HashMap<>(
                Map.of("bootstrap.servers", servers, "group.id", GROUP, "isolation.level", "read_committed",
                        "enable.auto.commit", false, "auto.offset.reset", "earliest", "group.protocol", protocol));
        if (protocol.equals("classic")) {
            config.putAll(Map.of("session.timeout.ms", 6000, "heartbeat.interval.ms", 1000));
        }
        consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    public static void main(String[] args) throws IOException {
        Properties settings = Console.settings(args);
        FutureTask<String[]> stop = new FutureTask<>(Console::nextOrder);
        Thread waiter = new Thread(stop);
        waiter.setDaemon(true);
        waiter.start();
        for (int life = 1; !stop.isDone(); life++) {
            try (Pipeline worker = new Pipeline(settings, settings.getProperty("name") + "." + life)) {
                worker.start();
                while (!stop.isDone()) {
                    worker.transact();
                }
            } catch (KafkaException error) {
                error.printStackTrace();
                Console.event("note starting afresh after " + error);
            }
        }
    }

    private void start() {
        history.around(History.op("init").put("transactional_id", transactionalId), producer::initTransactions);
        consumer.subscribe(List.of("in"));
    }

    private void transact() {
        long polled = System.nanoTime();
        ConsumerRecords<String, String> batch = consumer.poll(Duration.ofMillis(100));
        if (batch.isEmpty()) {
            return;
        }
        txn++;
        producer.beginTransaction();
        Map<TopicPartition, OffsetAndMetadata> next = new HashMap<>();
        for (TopicPartition partition : batch.partitions()) {
            List<ConsumerRecord<String, String>> inputs = batch.records(partition);
            recordRead(polled, partition, inputs);
            inputs.forEach(this::send);
            next.put(partition, new OffsetAndMetadata(inputs.get(inputs.size() - 1).offset() + 1));
        }
        producer.flush();
        history.around(withOffsets(History.op("commit-offsets").put("txn", txn), next),
                () -> producer.sendOffsetsToTransaction(next, consumer.groupMetadata()));
        if (txn % ABORT_EVERY != 0) {
            history.around(History.op("commit").put("txn", txn), producer::commitTransaction);
            Console.event("committed");
            return;
        }
        history.around(History.op("abort").put("txn", txn), producer::abortTransaction);
        Console.event("aborted");
        rewind(batch);
    }

    private void send(ConsumerRecord<String, String> input) {
        String value = input.value().toUpperCase(Locale.ROOT);
        String tag = client + "/" + txn + "/" + input.partition() + "/" + input.offset();
        ObjectNode op = History.op("send").put("txn", txn).put("topic", "out").put("partition", input.partition());
        op.putArray("records").addObject().put("key", input.key()).put("value", value).put("tag", tag);
        long id = history.call(op);
        ProducerRecord<String, String> output = new ProducerRecord<>("out", input.partition(), input.key(), value);
        output.headers().add("oncesim-tag", tag.getBytes(StandardCharsets.UTF_8));
        producer.send(output, (written, error) -> {
            if (error == null) {
                history.succeeded(id, History.op("return").put("offset", written.offset()));
            }
        });
    }

    /** Goes back to the group's offsets, so the broker decides what the abort undid. */
    private void rewind(ConsumerRecords<String, String> aborted) {
        long asked = System.nanoTime();
        Map<TopicPartition, OffsetAndMetadata> committed = consumer.committed(aborted.partitions());
        history.done(asked, withOffsets(History.op("fetch-offsets"), committed));
        committed.forEach((partition, offset) -> consumer.seek(partition, offset == null ? 0 : offset.offset()));
    }

    private void recordRead(long call, TopicPartition partition, List<ConsumerRecord<String, String>> inputs) {
        ObjectNode op = History.op("read")
                .put("topic", partition.topic()).put("partition", partition.partition()).put("from", inputs.get(0).offset());
        ArrayNode records = op.putArray("records");
        for (ConsumerRecord<String, String> input : inputs) {
            records.addObject().put("offset", input.offset()).put("key", input.key()).put("value", input.value());
        }
        history.done(call, op);
    }

    private static ObjectNode withOffsets(ObjectNode op, Map<TopicPartition, OffsetAndMetadata> offsets) {
        ArrayNode list = op.put("group", GROUP).putArray("offsets");
        offsets.forEach((partition, offset) -> list.addObject()
                .put("topic", partition.topic()).put("partition", partition.partition())
                .put("offset", offset == null ? -1 : offset.offset()));
        return op;
    }

    @Override
    public void close() throws IOException {
        consumer.close();
        producer.close(Duration.ZERO);
        history.close();
    }
}
