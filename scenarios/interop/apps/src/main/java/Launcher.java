import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/** Runs a topology with Kafka's defaults, exactly once. Arguments: BROKERS [KEY=VALUE...]. */
final class Launcher {
    private Launcher() {}

    static void run(String application, StreamsBuilder builder, String[] args) {
        Properties settings = new Properties();
        settings.put("application.id", application);
        settings.put("bootstrap.servers", args[0]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        for (int i = 1; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }
}
