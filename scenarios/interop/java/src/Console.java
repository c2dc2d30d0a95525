import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/** How a test talks to a program: settings as arguments, orders on stdin, events on stdout. */
final class Console {
    private static final BufferedReader ORDERS =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private Console() {}

    /** Reads KEY=VALUE arguments. */
    static Properties settings(String[] args) {
        Properties settings = new Properties();
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            if (pair.length != 2) {
                throw new IllegalArgumentException("expected KEY=VALUE, got '" + arg + "'");
            }
            settings.setProperty(pair[0], pair[1]);
        }
        return settings;
    }

    /** Removes a setting of the program's own, so that what remains is Kafka's. */
    static String take(Properties settings, String key) {
        Object value = settings.remove(key);
        if (value == null) {
            throw new IllegalArgumentException("missing argument " + key + "=...");
        }
        return value.toString();
    }

    /** Returns the words of the next order, or null once the test has closed stdin. */
    static String[] nextOrder() throws IOException {
        String line = ORDERS.readLine();
        return line == null ? null : line.split(" ");
    }

    static void event(String line) {
        System.out.println(line);
    }

    /** Reports an error that ends the program's work, with its root cause on the same line. */
    static void failed(Throwable error) {
        error.printStackTrace();
        Throwable root = error;
        while (root.getCause() != null) {
            root = root.getCause();
        }
        event("failed " + root.toString().replace('\n', ' '));
    }
}
