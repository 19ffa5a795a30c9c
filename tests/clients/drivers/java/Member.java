import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reports what it owns. tests/clients/test_consumer_protocol.py gives the format. */
public record Member(String label) implements ConsumerRebalanceListener {
    public static void main(String[] arguments) {
        Map<String, Object> settings = new HashMap<>(Map.of(
                "bootstrap.servers", arguments[0], "group.id", arguments[1],
                "group.protocol", arguments[2]));
        if (arguments[2].equals("classic")) settings.put("heartbeat.interval.ms", 200);
        var input = new Thread(Member::awaitEndOfInput);
        input.setDaemon(true);
        input.start();
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            consumer.subscribe(List.of(arguments[1]), new Member(arguments[3]));
            while (input.isAlive()) consumer.poll(Duration.ofMillis(100));
        }
    }

    private static void awaitEndOfInput() {
        try {
            System.in.readAllBytes();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        for (var each : partitions) System.out.print(label + " + " + each.partition() + "\n");
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        for (var each : partitions) System.out.print(label + " - " + each.partition() + "\n");
    }
}
