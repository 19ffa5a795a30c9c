// Drives kafkajs. tests/clients/drivers/__init__.py gives the commands and the format.
const fs = require("node:fs");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const decode = (field) => (field === "-" ? null : Buffer.from(field.slice(1), "hex"));
const encode = (data) => (data === null ? "-" : `x${Buffer.from(data).toString("hex")}`);

function parse(line) {
  const [partition, ...fields] = line.split(" ");
  const [key, value, ...rest] = fields.map(decode);
  const headers = {};
  for (let at = 0; at < rest.length; at += 2) (headers[rest[at]] ??= []).push(rest[at + 1]);
  return { partition: Number(partition), key, value, headers };
}

function print(partition, { key, value, headers }) {
  const pairs = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().flatMap((each) => [name, each]),
  );
  console.log(partition.toString(), ...[key, value, ...pairs].map(encode));
}

async function produce(kafka, topic, codec) {
  const messages = fs.readFileSync(0, "utf8").trim().split("\n").map(parse);
  const compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec];
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  // A retry skips each broker that has answered, even if a failed partition has moved there.
  for (const partition of new Set(messages.map((each) => each.partition))) {
    const own = messages.filter((each) => each.partition === partition);
    await producer.send({ topic, compression, messages: own });
  }
  await producer.disconnect();
}

async function consume(kafka, topic, groupId, count) {
  const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 100 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  let remaining = Number(count);
  await new Promise((finish, fail) => {
    const eachMessage = async ({ partition, message }) => {
      print(partition, message);
      if (--remaining === 0) finish();
    };
    consumer.run({ eachMessage }).catch(fail);
  });
  // If it is stopped while it replaces its fetchers, as it does when brokers come or go, kafkajs
  // spins for ever. Just after a fetch has begun it is not doing that.
  await new Promise((finish) => consumer.on(consumer.events.FETCH_START, finish));
  await consumer.disconnect(); // Waits for the last batch's commit.
}

const [command, bootstrap, ...rest] = process.argv.slice(2);
const logCreator = () => (entry) => console.error(entry.log);
const kafka = new Kafka({ brokers: bootstrap.split(","), logLevel: logLevel.WARN, logCreator });
// After a broker's restart kafkajs can leave a connection open, which would keep Node running.
const exit = () => process.stdout.write("", () => process.exit());
({ produce, consume })[command](kafka, ...rest).then(exit);
