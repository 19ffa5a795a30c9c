import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.internal.ControlRecordType;
import org.apache.kafka.common.record.internal.EndTransactionMarker;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.Record;
import org.apache.kafka.common.record.internal.SimpleRecord;

/**
 * Kafka's own record batch code. "make SEED COUNT" prints that many random batches of each codec,
 * in hex. "read" takes batches in hex, one a line, checks them and prints their content as JSON.
 * "markers" prints an abort and a commit marker.
 */
public final class BatchOracle {
    private static final HexFormat HEX = HexFormat.of();

    public static void main(String[] args) {
        if (args[0].equals("make")) {
            Random random = new Random(Long.parseLong(args[1]));
            for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
                for (int i = 0; i < Integer.parseInt(args[2]); i++) {
                    System.out.println(hex(randomBatch(random, codec, i == 0).buffer()));
                }
            }
            return;
        }
        if (args[0].equals("markers")) {
            for (var type : List.of(ControlRecordType.ABORT, ControlRecordType.COMMIT)) {
                var marker = new EndTransactionMarker(type, 5);
                var batch = MemoryRecords.withEndTransactionMarker(1000, 7, (short) 3, marker);
                System.out.println(hex(batch.buffer()));
            }
            return;
        }
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        input.lines().forEach(line -> System.out.println(describe(HEX.parseHex(line))));
    }

    /** A large batch spans several blocks of every codec. */
    private static MemoryRecords randomBatch(Random random, String codec, boolean isLarge) {
        SimpleRecord[] records = new SimpleRecord[isLarge ? 8 : 1 + random.nextInt(80)];
        for (int i = 0; i < records.length; i++) {
            Header[] headers = new Header[random.nextInt(3)];
            for (int h = 0; h < headers.length; h++) {
                headers[h] = new RecordHeader("h" + random.nextInt(), randomBytes(random, 9));
            }
            long timestamp = 1_700_000_000_000L + random.nextInt();
            byte[] value = randomBytes(random, isLarge ? 100_000 : 200);
            records[i] = new SimpleRecord(timestamp, randomBytes(random, 9), value, headers);
        }
        return MemoryRecords.withRecords(Compression.of(codec).build(), records);
    }

    private static byte[] randomBytes(Random random, int sizeMax) {
        if (random.nextInt(8) == 0) return null;
        byte[] bytes = new byte[random.nextInt(sizeMax)];
        for (int i = 0; i < bytes.length; i++) bytes[i] = (byte) random.nextInt(4);
        return bytes;
    }

    private static String describe(byte[] bytes) {
        var batch = MemoryRecords.readableRecords(ByteBuffer.wrap(bytes)).firstBatch();
        batch.ensureValid();
        List<String> records = new ArrayList<>();
        for (Record record : batch) {
            List<String> headers = new ArrayList<>();
            for (Header header : record.headers()) {
                ByteBuffer value = header.value() == null ? null : ByteBuffer.wrap(header.value());
                headers.add("[" + json(StandardCharsets.UTF_8.encode(header.key())) + ","
                        + json(value) + "]");
            }
            records.add("[" + record.offset() + "," + record.timestamp() + "," + json(record.key())
                    + "," + json(record.value()) + "," + headers + "]");
        }
        return "{\"codec\":" + batch.compressionType().id + ",\"max_timestamp\":"
                + batch.maxTimestamp() + ",\"last_offset\":" + batch.lastOffset() + ",\"horizon\":"
                + batch.deleteHorizonMs().orElse(-1) + ",\"records\":" + records + "}";
    }

    private static String json(ByteBuffer buffer) {
        return buffer == null ? "null" : '"' + hex(buffer) + '"';
    }

    private static String hex(ByteBuffer buffer) {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.duplicate().get(bytes);
        return HEX.formatHex(bytes);
    }
}
