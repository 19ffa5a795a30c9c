import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives the Java client. tests/clients/drivers/__init__.py gives the commands and the format. */
public final class Driver {
    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("produce")) {
            produce(arguments[1], arguments[2], arguments[3]);
        } else {
            consume(arguments[1], arguments[2], arguments[3], Integer.parseInt(arguments[4]));
        }
    }

    private static void produce(String bootstrap, String topic, String codec) throws Exception {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", bootstrap, "compression.type", codec);
        var bytes = new ByteArraySerializer();
        var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().toList();
        try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
            var results = new ArrayList<Future<?>>();
            for (String line : lines) {
                String[] fields = line.split(" ");
                var record = new ProducerRecord<>(
                        topic, Integer.valueOf(fields[0]), decode(fields[1]), decode(fields[2]));
                for (int at = 3; at < fields.length; at += 2) {
                    String name = new String(decode(fields[at]), UTF_8);
                    record.headers().add(name, decode(fields[at + 1]));
                }
                results.add(producer.send(record));
            }
            for (var result : results) result.get();
        }
    }

    private static void consume(String bootstrap, String topic, String group, int count) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap, "group.id", group, "auto.offset.reset", "earliest");
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            consumer.subscribe(List.of(topic));
            while (count > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var line = new StringBuilder().append(record.partition());
                    line.append(encode(record.key())).append(encode(record.value()));
                    for (var header : record.headers()) {
                        line.append(encode(header.key().getBytes(UTF_8)));
                        line.append(encode(header.value()));
                    }
                    System.out.println(line);
                    count--;
                }
            }
            consumer.commitSync();
        }
    }

    private static byte[] decode(String field) {
        return field.equals("-") ? null : HexFormat.of().parseHex(field.substring(1));
    }

    private static String encode(byte[] data) {
        return data == null ? " -" : " x" + HexFormat.of().formatHex(data);
    }
}
