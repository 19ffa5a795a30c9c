import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * The "waiting" and "transaction" patterns of bench/load on Kafka's Java client, which puts a whole
 * write in one request. It takes the same options and steps, and checks every record at the end.
 */
public final class JavaLoad {
    private static final Duration PATIENCE = Duration.ofMinutes(2);
    private static final int STAMP_BYTES = 12;

    private final Map<String, String> options = new HashMap<>();
    private final List<Writer> writers = new ArrayList<>();
    private final String topic;
    private final int partitionCount;
    private final boolean isTransactional;

    private final class Writer {
        final int number = writers.size();
        final long[] sentCounts = new long[partitionCount];
        final Random random = new Random(number);
        final Producer<byte[], byte[]> producer;

        Writer() {
            Map<String, Object> settings = new HashMap<>(Map.of(
                    "bootstrap.servers", options.get("bootstrap"), "acks", "all",
                    "enable.idempotence", true, "retry.backoff.ms", 5,
                    "linger.ms", 1000, // A write ends with a flush, which does not linger.
                    "batch.size", 1024));
            if (isTransactional) settings.put("transactional.id", topic + "-" + number);
            producer = new KafkaProducer<>(
                    settings, new ByteArraySerializer(), new ByteArraySerializer());
            if (isTransactional) producer.initTransactions();
        }

        void write(IntStream partitions) throws Exception {
            if (isTransactional) producer.beginTransaction();
            var results = partitions.mapToObj(partition -> producer.send(new ProducerRecord<>(
                    topic, partition, null, value(number, partition, sentCounts[partition]++))))
                    .toList();
            producer.flush(); // Or else the client's commit can overtake its own batches.
            if (isTransactional) producer.commitTransaction();
            for (var result : results) result.get();
        }

        long writeUntil(long deadlineNs) throws Exception {
            long count = 0;
            for (; System.nanoTime() < deadlineNs; count++) {
                write(random.ints(number("write-records"), 0, partitionCount));
            }
            return count;
        }
    }

    private JavaLoad(String[] arguments) {
        for (String each : arguments) {
            String[] pair = each.split("=", 2);
            if (pair.length == 2) options.put(pair[0].substring("--".length()), pair[1]);
        }
        topic = options.get("topic");
        partitionCount = number("partitions");
        isTransactional = Arrays.asList(arguments).contains("transaction");
    }

    private int number(String option) {
        return Integer.parseInt(options.get(option));
    }

    private byte[] value(int writer, int partition, long sequence) {
        byte[] value = new byte[Math.max(number("record-bytes"), STAMP_BYTES)];
        new SplittableRandom((sequence * partitionCount + partition) * 1009 + writer).nextBytes(value);
        ByteBuffer.wrap(value).putInt(writer).putLong(sequence);
        return value;
    }

    private List<TopicPartition> partitions() {
        return IntStream.range(0, partitionCount).mapToObj(each -> new TopicPartition(topic, each))
                .toList();
    }

    private Consumer<byte[], byte[]> newConsumer() {
        return new KafkaConsumer<>(
                Map.of("bootstrap.servers", options.get("bootstrap"), "max.poll.records", 50_000,
                        "allow.auto.create.topics", false, "isolation.level", "read_committed"),
                new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private void setUp() throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", options.get("bootstrap")));
                var consumer = newConsumer()) {
            admin.createTopics(List.of(new NewTopic(topic, partitionCount, (short) 1))).all().get();
            consumer.endOffsets(partitions(), PATIENCE); // Waits for every leader.
        }
        while (writers.size() < number("producers")) writers.add(new Writer());
        for (Writer writer : writers) writer.write(IntStream.range(0, partitionCount));
    }

    private void run(long durationMs) throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(writers.size());
        long startNs = System.nanoTime();
        var counts = writers.stream()
                .map(writer -> threads.submit(() -> writer.writeUntil(startNs + durationMs * 1_000_000)))
                .toList();
        long total = 0;
        for (var count : counts) total += count.get();
        System.out.printf(Locale.ROOT, "{\"seconds\": %.6f, \"writes\": %d}%n",
                (System.nanoTime() - startNs) / 1e9, total);
        threads.shutdown();
    }

    private void check() {
        long[][] seen = new long[writers.size()][partitionCount];
        long left = writers.stream().flatMapToLong(each -> Arrays.stream(each.sentCounts)).sum();
        try (var consumer = newConsumer()) {
            consumer.assign(partitions());
            partitions().forEach(each -> consumer.seek(each, 0));
            while (left > 0) {
                var records = consumer.poll(PATIENCE);
                if (records.isEmpty()) throw new IllegalStateException(left + " records are missing");
                for (var record : records) {
                    int writer = ByteBuffer.wrap(record.value()).getInt();
                    int partition = record.partition();
                    byte[] expected = value(writer, partition, seen[writer][partition]++);
                    if (!Arrays.equals(record.value(), expected)) {
                        throw new IllegalStateException("a wrong record: " + record);
                    }
                }
                left -= records.count();
            }
            if (left < 0 || !consumer.poll(Duration.ofMillis(500)).isEmpty()) {
                throw new IllegalStateException("there are more records than were written");
            }
        }
    }

    public static void main(String[] arguments) {
        try {
            JavaLoad load = new JavaLoad(arguments);
            load.setUp();
            System.out.println("{\"ready\": 1}");
            var steps = new BufferedReader(new InputStreamReader(System.in));
            for (String step; (step = steps.readLine()) != null;) {
                load.run(Long.parseLong(step.substring("run ".length())));
            }
            load.check();
            System.exit(0);
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }
}
