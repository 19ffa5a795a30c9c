import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Calls the main methods of Kafka's tools one after another, which saves a JVM's start for each.
 * Each line of input is a Call in JSON. A line in reply has its status, output and errors.
 */
public class ToolRunner {
    public record Call(String tool, String[] arguments, String input) {}

    /** Unwinds a tool that asked to exit. */
    private static class Exited extends Error {}

    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper();
        BufferedReader calls = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        PrintStream answers = new PrintStream(System.out, true, UTF_8);
        Exit.setShutdownHookAdder((name, hook) -> {});
        for (String line; (line = calls.readLine()) != null; ) {
            answers.println(json.writeValueAsString(run(json.readValue(line, Call.class))));
        }
        Runtime.getRuntime().halt(0);
    }

    private static Map<String, Object> run(Call call) throws ReflectiveOperationException {
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        ByteArrayOutputStream errors = new ByteArrayOutputStream();
        System.setIn(new ByteArrayInputStream(call.input().getBytes(UTF_8)));
        System.setOut(new PrintStream(output, true, UTF_8));
        System.setErr(new PrintStream(errors, true, UTF_8));
        // The first status counts: a tool may catch Exited, report it and ask to exit again.
        CompletableFuture<Integer> status = new CompletableFuture<>();
        Exit.setExitProcedure(
                (code, message) -> {
                    status.complete(code);
                    System.setErr(new PrintStream(OutputStream.nullOutputStream()));
                    throw new Exited();
                });
        try {
            Class.forName("org.apache.kafka.tools." + call.tool())
                    .getMethod("main", String[].class)
                    .invoke(null, (Object) call.arguments());
            status.complete(0);
        } catch (InvocationTargetException thrown) {
            if (status.complete(1)) thrown.getCause().printStackTrace();
        }
        return Map.of(
                "status", status.join(),
                "output", output.toString(UTF_8),
                "errors", errors.toString(UTF_8));
    }
}
