import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringSerializer;

/** AdminTour BOOTSTRAP NAME: administers a topic and a group of that name, and prints each result. */
public final class AdminTour {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
        String name = arguments[1];
        var partition = new TopicPartition(name, 2);
        var text = new StringSerializer();
        try (var admin = Admin.create(settings);
                var producer = new KafkaProducer<>(settings, text, text)) {
            var cluster = admin.describeCluster();
            Node controller = cluster.controller().get();
            var ports = cluster.nodes().get().stream().map(Node::port).toList();
            System.out.println("cluster: " + ports + " controller " + controller.port());

            admin.createTopics(List.of(new NewTopic(name, 1, (short) 1))).all().get();
            admin.createPartitions(Map.of(name, NewPartitions.increaseTo(3))).all().get();
            var topic = new ConfigResource(ConfigResource.Type.TOPIC, name);
            var entry = new ConfigEntry("retention.ms", "3600000");
            var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
            admin.incrementalAlterConfigs(Map.of(topic, List.of(change))).all().get();
            for (int i = 0; i < 5; i++) producer.send(new ProducerRecord<>(name, 2, "k", "v")).get();

            var described = admin.describeTopics(List.of(name)).allTopicNames().get().get(name);
            System.out.println("partitions: " + described.partitions().size());
            var broker = new ConfigResource(ConfigResource.Type.BROKER, controller.idString());
            var configs = admin.describeConfigs(List.of(topic, broker)).all().get();
            entry = configs.get(topic).get("retention.ms");
            System.out.println("retention.ms: " + entry.value() + " " + entry.source());
            entry = configs.get(broker).get("num.partitions");
            System.out.println("broker's num.partitions: " + entry.value());

            admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(2))).all().get();
            System.out.println("offsets: " + offset(admin, partition, OffsetSpec.earliest())
                    + " to " + offset(admin, partition, OffsetSpec.latest()));
            tourGroup(admin, name, partition);

            admin.deleteTopics(List.of(name)).all().get();
            try {
                admin.deleteTopics(List.of(name)).all().get();
            } catch (ExecutionException e) {
                System.out.println("after deletion: " + e.getCause().getClass().getSimpleName());
            }
        }
    }

    private static long offset(Admin admin, TopicPartition at, OffsetSpec spec) throws Exception {
        return admin.listOffsets(Map.of(at, spec)).all().get().get(at).offset();
    }

    private static void tourGroup(Admin admin, String group, TopicPartition at) throws Exception {
        admin.alterConsumerGroupOffsets(group, Map.of(at, new OffsetAndMetadata(4))).all().get();
        var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        System.out.println("committed: " + offsets.get(at).offset());
        var state = admin.describeConsumerGroups(List.of(group)).all().get().get(group).groupState();
        var listed = admin.listGroups().all().get().stream().anyMatch(g -> g.groupId().equals(group));
        System.out.println("group: " + state + ", listed " + listed);
        admin.deleteConsumerGroupOffsets(group, Set.of(at)).all().get();
    }
}
