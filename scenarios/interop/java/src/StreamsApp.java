import java.io.IOException;
import java.util.List;
import java.util.Properties;

/** Runs topologies=A,B,... as one Streams application, and answers "tasks" and "counts". */
final class StreamsApp {
    private StreamsApp() {}

    public static void main(String[] args) throws IOException {
        Properties settings = Console.settings(args);
        List<String> topologies = List.of(Console.take(settings, "topologies").split(","));
        try (Query query = new Query(topologies, settings)) {
            for (String[] order = Console.nextOrder(); order != null; order = Console.nextOrder()) {
                switch (order[0]) {
                    case "tasks" -> Console.event("answer " + query.activeTasks());
                    case "counts" -> Console.event("answer " + query.counts());
                    default -> throw new IllegalArgumentException("unknown order '" + order[0] + "'");
                }
            }
        }
    }
}
