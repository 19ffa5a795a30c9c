import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Does what transformer.py does, with the Java client and so with transactions v2. */
public class Transformer {
    static void write(KafkaProducer<String, String> producer, List<String> values) {
        producer.beginTransaction();
        for (String value : values) {
            for (int partition = 0; partition < 3; partition++) {
                producer.send(new ProducerRecord<>("output", partition, null, value));
            }
        }
    }

    public static void main(String[] args) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", args[0],
                "transactional.id", "transformer-" + args[1],
                "group.id", "transformers",
                "isolation.level", "read_committed",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", "false",
                "max.poll.records", "10",
                "linger.ms", "0",
                "reconnect.backoff.max.ms", "50");
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        var consumer =
                new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.assign(List.of(new TopicPartition("input", Integer.parseInt(args[1]))));
        for (int number = 0; ; number++) {
            var records = consumer.poll(Duration.ofMillis(50));
            if (records.isEmpty()) continue;
            if (number % 5 == 0) {
                write(producer, List.of("aborted"));
                producer.flush();
                producer.abortTransaction();
            }
            List<String> values = new ArrayList<>();
            records.forEach(record -> values.add("seen " + record.value()));
            write(producer, values);
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
        }
    }
}
