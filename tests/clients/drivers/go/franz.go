package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func franzClient(bootstrap string, options ...kgo.Opt) *kgo.Client {
	// By default it takes a close at a connection's first request for a wrong TLS or SASL setting.
	options = append(options, kgo.SeedBrokers(addresses(bootstrap)...), kgo.AlwaysRetryEOF())
	return must(kgo.NewClient(options...))
}

func franzProduce(bootstrap, topic, codec string, records []record) {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	producer := franzClient(bootstrap, kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(50*time.Millisecond),
		kgo.ProducerBatchCompression(codecs[codec]))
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
	consumer := franzClient(bootstrap, kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group), kgo.DisableAutoCommit(), kgo.FetchMaxWait(100*time.Millisecond))
	defer consumer.Close()
	for remaining := count; remaining > 0; {
		fetches := consumer.PollFetches(context.Background())
		fetches.EachError(func(_ string, _ int32, err error) {
			// If the coordinator moves between JoinGroup and SyncGroup, it tells us and joins again.
			if remaining < count || !errors.Is(err, kerr.UnknownMemberID) {
				check(err)
			}
		})
		for _, message := range fetches.Records() {
			each := record{message.Partition, message.Key, message.Value, nil}
			for _, h := range message.Headers {
				each.headers = append(each.headers, header{h.Key, h.Value})
			}
			each.print()
			remaining--
		}
	}
	check(consumer.CommitUncommittedOffsets(context.Background()))
}
