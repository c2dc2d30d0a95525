import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Joins JSON orders with their customers by a foreign key, counts each customer's orders in
 * windows, and puts out what each has spent on a timer.
 */
public final class Shop {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final String UNBILLED = "unbilled";

    private Shop() {}

    public static void main(String[] args) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> orders = builder.stream("orders");
        KTable<String, String> customers = builder.table("customers");

        orders.toTable(Materialized.with(Serdes.String(), Serdes.String()))
                .join(customers, Shop::customerOf, Shop::enrich)
                .toStream()
                .to("enriched");

        KStream<String, String> byCustomer = orders.selectKey((id, order) -> customerOf(order)).repartition();
        byCustomer.groupByKey()
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(10), Duration.ofHours(1)))
                .count()
                .toStream((window, count) -> window.key() + "@" + window.window().start())
                .to("activity", Produced.with(Serdes.String(), Serdes.Long()));

        builder.addStateStore(Stores.keyValueStoreBuilder(
                Stores.persistentKeyValueStore(UNBILLED), Serdes.String(), Serdes.Long()));
        byCustomer.process(Biller::new, UNBILLED).to("bills", Produced.with(Serdes.String(), Serdes.Long()));
        Launcher.run("shop", builder, args);
    }

    private static String customerOf(String order) {
        return parse(order).get("customer").asText();
    }

    private static String enrich(String order, String customer) {
        ObjectNode enriched = parse(order).put("joined_at", System.currentTimeMillis());
        return enriched.set("buyer", parse(customer)).toString();
    }

    private static ObjectNode parse(String text) {
        try {
            return (ObjectNode) JSON.readTree(text);
        } catch (JsonProcessingException e) {
            throw new IllegalArgumentException(e);
        }
    }

    /** Adds up amounts, and every second bills and forgets them. */
    private static final class Biller implements Processor<String, String, String, Long> {
        private KeyValueStore<String, Long> unbilled;

        @Override
        public void init(ProcessorContext<String, Long> context) {
            unbilled = context.getStateStore(UNBILLED);
            context.schedule(Duration.ofSeconds(1), PunctuationType.WALL_CLOCK_TIME, now -> {
                try (KeyValueIterator<String, Long> all = unbilled.all()) {
                    while (all.hasNext()) {
                        KeyValue<String, Long> bill = all.next();
                        context.forward(new Record<>(bill.key, bill.value, now));
                        unbilled.delete(bill.key);
                    }
                }
            });
        }

        @Override
        public void process(Record<String, String> order) {
            Long before = unbilled.get(order.key());
            unbilled.put(order.key(), parse(order.value()).get("cents").asLong() + (before == null ? 0 : before));
        }
    }
}
