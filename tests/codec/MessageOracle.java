import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Scanner;
import java.util.TreeMap;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.ObjectSerializationCache;
import org.apache.kafka.common.protocol.types.BoundField;
import org.apache.kafka.common.protocol.types.Field;
import org.apache.kafka.common.protocol.types.RawTaggedField;
import org.apache.kafka.common.protocol.types.Schema;
import org.apache.kafka.common.protocol.types.Struct;
import org.apache.kafka.common.protocol.types.TaggedFields;
import org.apache.kafka.common.protocol.types.Type;

/**
 * Makes random messages with Kafka's own classes. Arguments: a seed, and the samples wanted of each
 * version. Reads lines of "NAME VERSION". For each sample it prints the name, the version, bytes to
 * decode, the bytes that Kafka encodes from them, and every value as JSON. It prints nothing for a
 * version that these jars do not have.
 */
public final class MessageOracle {
    private static final HexFormat HEX = HexFormat.of();
    private static final String[] CLASS_PATTERNS = {
        "org.apache.kafka.common.message.%sData",
        "org.apache.kafka.common.message.%s",
        "org.apache.kafka.coordinator.group.generated.%s",
        "org.apache.kafka.coordinator.transaction.generated.%s",
    };

    private final Random random;
    /** No nulls, empty arrays or absent tags, so that every field is certain to be seen. */
    private boolean isFull;

    private MessageOracle(long seed) {
        random = new Random(seed);
    }

    public static void main(String[] args) throws Exception {
        MessageOracle oracle = new MessageOracle(Long.parseLong(args[0]));
        Scanner input = new Scanner(System.in, StandardCharsets.UTF_8);
        while (input.hasNext()) {
            String name = input.next();
            short version = input.nextShort();
            Class<?> type = find(name);
            if (type == null) continue;
            Schema[] schemas = (Schema[]) type.getField("SCHEMAS").get(null);
            if (version >= schemas.length || schemas[version] == null) continue;
            for (int i = 0; i < Integer.parseInt(args[1]); i++) {
                oracle.isFull = i == 0;
                String sample = oracle.sample(type, schemas[version], version);
                System.out.println(name + " " + version + " " + sample);
            }
        }
    }

    private static Class<?> find(String name) {
        for (String pattern : CLASS_PATTERNS) {
            try {
                return Class.forName(String.format(pattern, name));
            } catch (ClassNotFoundException absent) {
                continue;
            }
        }
        return null;
    }

    private String sample(Class<?> type, Schema schema, short version) throws Exception {
        Object struct = randomStruct(schema);
        ByteBuffer given = ByteBuffer.allocate(schema.sizeOf(struct));
        schema.write(given, struct);
        Message message = (Message) type.getConstructor().newInstance();
        message.read(new ByteBufferAccessor(ByteBuffer.wrap(given.array())), version);
        String values = describe(message);
        ObjectSerializationCache cache = new ObjectSerializationCache();
        ByteBuffer encoded = ByteBuffer.allocate(message.size(cache, version));
        message.write(new ByteBufferAccessor(encoded), cache, version);
        return HEX.formatHex(given.array()) + " " + HEX.formatHex(encoded.array()) + " " + values;
    }

    private Struct randomStruct(Schema schema) throws Exception {
        Struct struct = new Struct(schema);
        for (BoundField field : schema.fields()) struct.set(field, randomValue(field.def.type));
        return struct;
    }

    private Object randomValue(Type type) throws Exception {
        if (type.isNullable() && !isFull && random.nextInt(3) == 0) return null;
        if (type instanceof Schema schema) return randomStruct(schema);
        if (type instanceof TaggedFields tagged) return randomTags(tagged);
        if (type.isArray()) {
            Object[] items = new Object[isFull ? 2 : random.nextInt(4)];
            for (int i = 0; i < items.length; i++) {
                items[i] = randomValue(type.arrayElementType().get());
            }
            return items;
        }
        return switch (type.toString().replace("COMPACT_", "").replace("NULLABLE_", "")) {
            case "BOOLEAN" -> random.nextBoolean();
            case "INT8" -> (byte) randomInteger();
            case "INT16" -> (short) randomInteger();
            case "INT32" -> (int) randomInteger();
            case "INT64" -> randomInteger();
            case "FLOAT64" -> random.nextGaussian() * 1e9;
            case "UUID" -> new Uuid(randomInteger(), randomInteger());
            case "STRING" -> randomString();
            case "BYTES" -> ByteBuffer.wrap(randomBytes());
            case "RECORDS" -> randomRecords();
            default -> throw new IllegalArgumentException("no values for " + type);
        };
    }

    private TreeMap<Integer, Object> randomTags(TaggedFields tagged) throws Exception {
        TreeMap<Integer, Object> values = new TreeMap<>();
        var known = TaggedFields.class.getDeclaredField("fields"); // Kafka 3 has no getter.
        known.setAccessible(true);
        for (var entry : new TreeMap<>((Map<?, ?>) known.get(tagged)).entrySet()) {
            if (isFull || random.nextBoolean()) {
                Type type = ((Field) entry.getValue()).type;
                Object value = randomValue(type);
                // A schema writes a tagged null struct in a form that Kafka itself cannot read.
                if (value == null && type instanceof Schema) continue;
                values.put((Integer) entry.getKey(), value);
            }
        }
        if (random.nextInt(4) == 0) {
            int unknown = 100 + random.nextInt(1000);
            values.put(unknown, new RawTaggedField(unknown, randomBytes()));
        }
        return values;
    }

    /** Often 0 or -1, the usual defaults, at which a tagged field must be left out. */
    private long randomInteger() {
        return isFull || random.nextBoolean() ? random.nextLong() : -random.nextInt(2);
    }

    /** Sometimes long enough for a compact length of two bytes. */
    private int randomSize() {
        return random.nextInt(20) == 0 ? 120 + random.nextInt(20) : random.nextInt(6);
    }

    private String randomString() {
        StringBuilder text = new StringBuilder();
        for (int i = randomSize(); i > 0; i--) {
            text.append((char) random.nextInt(random.nextInt(8) == 0 ? 0x3000 : 0x80));
        }
        return text.toString();
    }

    private byte[] randomBytes() {
        byte[] bytes = new byte[randomSize()];
        random.nextBytes(bytes);
        return bytes;
    }

    /** MemoryRecords is in a different package in each release. */
    private Object randomRecords() throws Exception {
        Class<?> type;
        try {
            type = Class.forName("org.apache.kafka.common.record.internal.MemoryRecords");
        } catch (ClassNotFoundException older) {
            type = Class.forName("org.apache.kafka.common.record.MemoryRecords");
        }
        ByteBuffer content = ByteBuffer.wrap(randomBytes());
        return type.getMethod("readableRecords", ByteBuffer.class).invoke(null, content);
    }

    /** Gives a value as JSON, and drops the unknown tags that Kafka would otherwise write back. */
    private static String describe(Object value) throws Exception {
        if (value instanceof String text) return describe(text.getBytes(StandardCharsets.UTF_8));
        if (value instanceof byte[] bytes) return '"' + HEX.formatHex(bytes) + '"';
        if (value instanceof ByteBuffer buffer) {
            byte[] bytes = new byte[buffer.remaining()];
            buffer.duplicate().get(bytes);
            return describe(bytes);
        }
        if (value instanceof Uuid id) {
            return String.format(
                    "\"%016x%016x\"", id.getMostSignificantBits(), id.getLeastSignificantBits());
        }
        if (value == null || value instanceof Number || value instanceof Boolean) {
            return String.valueOf(value);
        }
        List<String> parts = new ArrayList<>();
        if (value instanceof Iterable<?> items) {
            for (Object item : items) parts.add(describe(item));
            return "[" + String.join(",", parts) + "]";
        }
        if (!(value instanceof Message message)) {
            return describe(value.getClass().getMethod("buffer").invoke(value));
        }
        message.unknownTaggedFields().clear();
        for (var field : value.getClass().getDeclaredFields()) {
            if ((field.getModifiers() & (Modifier.STATIC | Modifier.PRIVATE)) != 0) continue;
            field.setAccessible(true);
            String name = field.getName().replaceAll("([A-Z])", "_$1").toLowerCase();
            parts.add('"' + name + "\":" + describe(field.get(value)));
        }
        return "{" + String.join(",", parts) + "}";
    }
}
