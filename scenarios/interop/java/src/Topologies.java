import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;

/**
 * The topologies under test. Each reads the topic "events", where a key is a user and a value is
 * "NUMBER WORD WORD WORD", and writes the topic of its own name. reference_test.go computes the
 * same results without Kafka.
 */
final class Topologies {
    static final String COUNT_STORE = "counts";

    private static final Duration WINDOW = Duration.ofSeconds(1);
    private static final Duration HOP = Duration.ofMillis(500);
    private static final Duration SESSION_GAP = Duration.ofMillis(100);
    private static final Duration GRACE = Duration.ofMinutes(30);

    private Topologies() {}

    static Topology build(List<String> names) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> events = builder.stream("events");
        for (String name : names) {
            results(name, builder, events).to(name);
        }
        return builder.build();
    }

    private static KStream<String, String> results(
            String name, StreamsBuilder builder, KStream<String, String> events) {
        return switch (name) {
            case "filter-map" -> events
                    .filter((user, event) -> number(event) % 3 != 0)
                    .map((user, event) -> KeyValue.pair("to-" + user, event.toUpperCase(Locale.ROOT)));
            case "word-count" -> events
                    .flatMapValues(Topologies::words)
                    .groupBy((user, word) -> word)
                    .count(Materialized.as(COUNT_STORE))
                    .toStream()
                    .mapValues(count -> count.toString());
            case "tumbling" -> updates(events.groupByKey()
                    .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
                    .count());
            case "hopping" -> updates(events.groupByKey()
                    .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE).advanceBy(HOP))
                    .count());
            case "session" -> updates(events.groupByKey()
                    .windowedBy(SessionWindows.ofInactivityGapAndGrace(SESSION_GAP, GRACE))
                    .count());
            case "table-join" -> events.leftJoin(
                    builder.<String, String>table("cities"),
                    (event, city) -> number(event) + " " + city);
            case "global-join" -> events.leftJoin(
                    builder.<String, String>globalTable("meanings"),
                    (user, event) -> words(event).get(0),
                    (event, meaning) -> number(event) + " " + meaning);
            default -> throw new IllegalArgumentException("unknown topology '" + name + "'");
        };
    }

    /** Keys each count by user and window. A null retracts a session that grew, and is left out. */
    private static KStream<String, String> updates(KTable<Windowed<String>, Long> counts) {
        return counts.toStream()
                .filter((at, count) -> count != null)
                .map((at, count) -> KeyValue.pair(
                        at.key() + "@" + at.window().start() + "-" + at.window().end(), count.toString()));
    }

    private static int number(String event) {
        return Integer.parseInt(event.split(" ")[0]);
    }

    private static List<String> words(String event) {
        List<String> fields = Arrays.asList(event.split(" "));
        return fields.subList(1, fields.size());
    }
}
