import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Logins BOOTSTRAP AUTHORITY TOPIC USER PASSWORD TOKEN
 *
 * <p>Over TLS, makes a user, and then writes each mechanism's name to the topic with that mechanism.
 * It prints what it reads back, and what became of a renewal and of a wrong password.
 */
public final class Logins {
    private static String bootstrap, authority, token;

    public static void main(String[] arguments) throws Exception {
        bootstrap = arguments[0];
        authority = arguments[1];
        String topic = arguments[2];
        token = arguments[5];
        try (var admin = Admin.create(settings("PLAIN", arguments[3], arguments[4]))) {
            for (var each : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
                var info = new ScramCredentialInfo(each, 4096);
                var change = new UserScramCredentialUpsertion("java", info, "pässword");
                admin.alterUserScramCredentials(List.of(change)).all().get();
            }
            var user = admin.describeUserScramCredentials().description("java").get();
            System.out.println("credentials " + user.credentialInfos().size());
            while (renewalCount(admin) == 0) {
                admin.listTopics().names().get();
                Thread.sleep(20);
            }
            System.out.println("renewed");
        }

        var mechanisms = List.of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER");
        var text = new StringSerializer();
        for (String each : mechanisms) {
            try (var producer = new KafkaProducer<>(settings(each, "java", "pässword"), text, text)) {
                producer.send(new ProducerRecord<>(topic, each)).get();
            }
        }
        read(topic, mechanisms.size());

        try (var admin = Admin.create(settings("SCRAM-SHA-256", "java", "wrong"))) {
            admin.listTopics().names().get();
        } catch (ExecutionException failure) {
            if (!(failure.getCause() instanceof SaslAuthenticationException)) throw failure;
            System.out.println("refused");
        }
    }

    private static double renewalCount(Admin admin) {
        return admin.metrics().values().stream()
                .filter(each -> each.metricName().name().equals("successful-reauthentication-total"))
                .mapToDouble(each -> (Double) each.metricValue())
                .sum();
    }

    private static void read(String topic, int count) {
        var settings = settings("SCRAM-SHA-512", "java", "pässword");
        settings.putAll(Map.of("auto.offset.reset", "earliest", "fetch.max.wait.ms", 50));
        var text = new StringDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, text, text)) {
            consumer.assign(List.of(new TopicPartition(topic, 0)));
            while (count > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(record.value());
                    count--;
                }
            }
        }
    }

    private static Map<String, Object> settings(String mechanism, String user, String password) {
        var settings = new HashMap<String, Object>(Map.of(
                "bootstrap.servers", bootstrap,
                "security.protocol", "SASL_SSL",
                "ssl.truststore.type", "PEM",
                "ssl.truststore.location", authority,
                "sasl.mechanism", mechanism));
        String module = mechanism.equals("PLAIN") ? "plain.Plain" : "scram.Scram";
        if (mechanism.equals("OAUTHBEARER")) {
            module = "oauthbearer.OAuthBearer";
            settings.put("sasl.login.callback.handler.class", GivenToken.class);
        }
        settings.put("sasl.jaas.config", String.format(
                "org.apache.kafka.common.security.%sLoginModule required username=\"%s\" password=\"%s\";",
                module, user, password));
        return settings;
    }

    public static final class GivenToken implements AuthenticateCallbackHandler {
        private record Token(String value, Set<String> scope, long lifetimeMs, String principalName,
                Long startTimeMs) implements OAuthBearerToken {}

        @Override
        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

        @Override
        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            if (!(callbacks[0] instanceof OAuthBearerTokenCallback asked)) {
                throw new UnsupportedCallbackException(callbacks[0]);
            }
            long now = System.currentTimeMillis();
            asked.token(new Token(token, Set.of(), now + 3_000_000, "service", now));
        }

        @Override
        public void close() {}
    }
}
