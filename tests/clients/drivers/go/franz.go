package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func franzProduce(bootstrap, topic, codec string, records []record) {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	producer := must(kgo.NewClient(kgo.SeedBrokers(addresses(bootstrap)...), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(50*time.Millisecond),
		kgo.ProducerBatchCompression(codecs[codec])))
	defer producer.Close()
	var messages []*kgo.Record
	for _, each := range records {
		message := &kgo.Record{Partition: each.partition, Key: each.key, Value: each.value}
		for _, h := range each.headers {
			message.Headers = append(message.Headers, kgo.RecordHeader{Key: h.name, Value: h.value})
		}
		messages = append(messages, message)
	}
	check(producer.ProduceSync(context.Background(), messages...).FirstErr())
}

func franzConsume(bootstrap, topic, group string, count int) {
	consumer := must(kgo.NewClient(kgo.SeedBrokers(addresses(bootstrap)...), kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group), kgo.DisableAutoCommit(), kgo.FetchMaxWait(100*time.Millisecond)))
	defer consumer.Close()
	for count > 0 {
		fetches := consumer.PollFetches(context.Background())
		check(fetches.Err())
		for _, message := range fetches.Records() {
			each := record{message.Partition, message.Key, message.Value, nil}
			for _, h := range message.Headers {
				each.headers = append(each.headers, header{h.Key, h.Value})
			}
			each.print()
			count--
		}
	}
	check(consumer.CommitUncommittedOffsets(context.Background()))
}
