import java.util.List;
import java.util.Properties;
import java.util.StringJoiner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InvalidTxnStateException;
import org.apache.kafka.common.errors.TransactionAbortableException;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.InvalidStateStoreException;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.ReadOnlyKeyValueStore;

/** One running instance of a Kafka Streams application. */
final class Query implements AutoCloseable {
    private final KafkaStreams streams;

    Query(List<String> topologies, Properties settings) {
        Properties all = new Properties();
        all.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        all.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        // With no cache every update is written, so the test knows each record to expect.
        all.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        all.putAll(settings);
        streams = new KafkaStreams(Topologies.build(topologies), all);
        streams.setUncaughtExceptionHandler(Query::onError);
        streams.setGlobalStateRestoreListener(new Restores());
        streams.start();
    }

    /** Returns how many tasks this instance works on, which is none during a rebalance. */
    int activeTasks() {
        if (streams.state() != KafkaStreams.State.RUNNING) {
            return 0;
        }
        return streams.metadataForLocalThreads().stream().mapToInt(thread -> thread.activeTasks().size()).sum();
    }

    /** Reads the word counts from the local store: an interactive query. */
    String counts() {
        try {
            ReadOnlyKeyValueStore<String, Long> store = streams.store(
                    StoreQueryParameters.fromNameAndType(Topologies.COUNT_STORE, QueryableStoreTypes.keyValueStore()));
            StringJoiner counts = new StringJoiner(" ");
            try (KeyValueIterator<String, Long> all = store.all()) {
                all.forEachRemaining(entry -> counts.add(entry.key + "=" + entry.value));
            }
            return counts.toString();
        } catch (InvalidStateStoreException rebalancing) {
            return "unavailable";
        }
    }

    @Override
    public void close() {
        streams.close();
    }

    /**
     * On a slow machine a transaction can outlive its timeout. Any broker then answers with one of
     * two errors that Streams does not handle itself. Every other error fails the test.
     */
    private static StreamThreadExceptionResponse onError(Throwable error) {
        for (Throwable cause = error; cause != null; cause = cause.getCause()) {
            if (cause instanceof InvalidTxnStateException || cause instanceof TransactionAbortableException) {
                Console.event("note replaced a thread after " + cause);
                return StreamThreadExceptionResponse.REPLACE_THREAD;
            }
        }
        Console.failed(error);
        return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
    }

    private static final class Restores implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition changelog, String store, long from, long to) {}

        @Override
        public void onBatchRestored(TopicPartition changelog, String store, long offset, long records) {
            if (records > 0) {
                Console.event("restored " + store);
            }
        }

        @Override
        public void onRestoreEnd(TopicPartition changelog, String store, long records) {}
    }
}
