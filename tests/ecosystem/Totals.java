import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;

/**
 * Joins orders (id: customer) with payments (id: amount), regroups them by customer, and writes each
 * running total to "totals" as (customer: "count sum id").
 *
 * <p>Arguments: BOOTSTRAP STATE_DIR
 */
public class Totals {
    public static void main(String[] arguments) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> orders = builder.stream("orders");
        KStream<String, String> payments = builder.stream("payments");
        orders.join(
                        payments,
                        (id, customer, amount) -> customer + " " + amount + " " + id,
                        JoinWindows.ofTimeDifferenceWithNoGrace(Duration.ofHours(1)))
                .groupBy((id, paid) -> paid.split(" ")[0])
                .aggregate(() -> "0 0", (customer, paid, total) -> add(total, paid))
                .toStream()
                .to("totals");

        KafkaStreams streams = new KafkaStreams(builder.build(), settings(arguments));
        streams.setUncaughtExceptionHandler(
                failure -> {
                    failure.printStackTrace();
                    Runtime.getRuntime().halt(1);
                    return null;
                });
        streams.start();
    }

    private static String add(String total, String paid) {
        String[] before = total.split(" ");
        String[] order = paid.split(" ");
        long count = Long.parseLong(before[0]) + 1;
        long sum = Long.parseLong(before[1]) + Long.parseLong(order[1]);
        return count + " " + sum + " " + order[2];
    }

    private static Properties settings(String[] arguments) {
        Properties settings = new Properties();
        settings.put("application.id", "totals");
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[1]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // Every update is written, so the test can account for each order.
        settings.put("statestore.cache.max.bytes", 0);
        // The rest only shortens waits. A static member replaces its killed self at once.
        settings.put("group.instance.id", "only");
        settings.put("repartition.purge.interval.ms", 500);
        settings.put("reconnect.backoff.max.ms", 100);
        settings.put("retry.backoff.max.ms", 100);
        return settings;
    }
}
