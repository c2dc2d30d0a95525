import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Produced;

/** A mistake: it counts words on the heap, which a crash empties. */
public final class HeapCount {
    private HeapCount() {}

    public static void main(String[] args) {
        Map<String, Long> counts = new HashMap<>();
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream("text-input")
                .flatMapValues(line -> List.of(line.toLowerCase(Locale.ROOT).split("\\W+")))
                .selectKey((key, word) -> word)
                .repartition()
                .mapValues(word -> counts.merge(word, 1L, Long::sum))
                .to("word-counts-output", Produced.with(Serdes.String(), Serdes.Long()));
        Launcher.run("heap-count", builder, args);
    }
}
