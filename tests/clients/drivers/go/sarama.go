package main

import (
	"context"
	"sync"

	"github.com/IBM/sarama"
)

func saramaProduce(bootstrap, topic, codec string, records []record) {
	config := sarama.NewConfig()
	check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Idempotent = true
	config.Net.MaxOpenRequests = 1
	producer := must(sarama.NewSyncProducer(addresses(bootstrap), config))
	var messages []*sarama.ProducerMessage
	for _, each := range records {
		message := &sarama.ProducerMessage{Topic: topic, Partition: each.partition,
			Key: sarama.ByteEncoder(each.key), Value: sarama.ByteEncoder(each.value)}
		for _, h := range each.headers {
			message.Headers = append(message.Headers,
				sarama.RecordHeader{Key: []byte(h.name), Value: h.value})
		}
		messages = append(messages, message)
	}
	check(producer.SendMessages(messages))
	check(producer.Close())
}

type saramaHandler struct {
	mutex     sync.Mutex
	remaining int
	finish    context.CancelFunc
}

func (*saramaHandler) Setup(sarama.ConsumerGroupSession) error { return nil }

func (*saramaHandler) Cleanup(session sarama.ConsumerGroupSession) error {
	session.Commit()
	return nil
}

func (handler *saramaHandler) ConsumeClaim(
	session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim,
) error {
	for message := range claim.Messages() {
		each := record{message.Partition, message.Key, message.Value, nil}
		for _, h := range message.Headers {
			each.headers = append(each.headers, header{string(h.Key), h.Value})
		}
		session.MarkMessage(message, "")
		handler.mutex.Lock()
		each.print()
		if handler.remaining--; handler.remaining == 0 {
			handler.finish()
		}
		handler.mutex.Unlock()
	}
	return nil
}

func saramaConsume(bootstrap, topic, group string, count int) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Metadata.Retry.Max = 100 // The first group waits for its coordinator.
	consumer := must(sarama.NewConsumerGroup(addresses(bootstrap), group, config))
	running, finish := context.WithCancel(context.Background())
	handler := &saramaHandler{remaining: count, finish: finish}
	for running.Err() == nil {
		check(consumer.Consume(running, []string{topic}, handler))
	}
	check(consumer.Close())
}
