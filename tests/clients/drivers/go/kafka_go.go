package main

import (
	"context"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
)

// A write fails at once, with no retry, if the first request for metadata has failed.
func kafkaGoAwaitMetadata(writer *kafka.Writer) {
	client := kafka.Client{Addr: writer.Addr, Transport: writer.Transport}
	for {
		_, err := client.Metadata(context.Background(), &kafka.MetadataRequest{})
		if err == nil {
			return
		}
		log.Print(err)
		time.Sleep(100 * time.Millisecond)
	}
}

func kafkaGoProduce(bootstrap, topic, codec string, records []record) {
	writer := &kafka.Writer{
		Addr: kafka.TCP(addresses(bootstrap)...), Topic: topic, RequiredAcks: kafka.RequireAll,
		BatchTimeout: 50 * time.Millisecond,
		// It learns of a new leader only by this timer, whose default can outlast its retries.
		Transport: &kafka.Transport{MetadataTTL: 500 * time.Millisecond},
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int {
			return message.WriterData.(int)
		}),
	}
	check(writer.Compression.UnmarshalText([]byte(codec)))
	var messages []kafka.Message
	for _, each := range records {
		message := kafka.Message{WriterData: int(each.partition), Key: each.key, Value: each.value}
		for _, h := range each.headers {
			message.Headers = append(message.Headers, kafka.Header{Key: h.name, Value: h.value})
		}
		messages = append(messages, message)
	}
	kafkaGoAwaitMetadata(writer)
	check(writer.WriteMessages(context.Background(), messages...))
	check(writer.Close())
}

func kafkaGoConsume(bootstrap, topic, group string, count int) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: addresses(bootstrap), Topic: topic, GroupID: group, MaxWait: time.Second,
	})
	var messages []kafka.Message
	for range count {
		message := must(reader.FetchMessage(context.Background()))
		each := record{int32(message.Partition), message.Key, message.Value, nil}
		for _, h := range message.Headers {
			each.headers = append(each.headers, header{h.Key, h.Value})
		}
		each.print()
		messages = append(messages, message)
	}
	check(reader.CommitMessages(context.Background(), messages...))
	check(reader.Close())
}
