import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/** Writes one client's part of a history (docs/history.md), a whole line at a time. */
final class History implements AutoCloseable {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final OutputStream file;
    private final String client;
    private long lastId;

    History(String client, String path) throws IOException {
        this.client = client;
        file = new FileOutputStream(path, true);
    }

    static ObjectNode op(String kind) {
        return JSON.createObjectNode().put("op", kind);
    }

    /** Records that an operation begins, and returns its id. */
    synchronized long call(ObjectNode op) {
        write(op.put("id", ++lastId).put("call", System.nanoTime()));
        return lastId;
    }

    /** Records an operation that changes nothing, once it has succeeded. */
    synchronized void done(long call, ObjectNode op) {
        write(op.put("id", ++lastId).put("call", call).put("return", System.nanoTime()).put("outcome", "ok"));
    }

    /** Records a success. The library hides its retries, so an error leaves the outcome unknown. */
    synchronized void succeeded(long id, ObjectNode results) {
        write(results.put("id", id).put("return", System.nanoTime()).put("outcome", "ok"));
    }

    void around(ObjectNode op, Runnable request) {
        long id = call(op);
        request.run();
        succeeded(id, op("return"));
    }

    private void write(ObjectNode line) {
        try {
            file.write((line.put("client", client) + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    @Override
    public void close() throws IOException {
        file.close();
    }
}
