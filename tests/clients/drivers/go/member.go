package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A group member that reports what it owns. tests/clients/test_consumer_protocol.py gives the format.
func franzMember(bootstrap, name, protocol, label string) {
	report := func(sign string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			for _, partition := range changed[name] {
				fmt.Println(label, sign, partition)
			}
		}
	}
	options := []kgo.Opt{kgo.SeedBrokers(bootstrap), kgo.ConsumeTopics(name), kgo.ConsumerGroup(name),
		kgo.HeartbeatInterval(200 * time.Millisecond), kgo.OnPartitionsAssigned(report("+")),
		kgo.OnPartitionsRevoked(report("-")), kgo.OnPartitionsLost(report("-"))}
	if protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	consumer := must(kgo.NewClient(options...))
	defer consumer.Close()
	must(io.ReadAll(os.Stdin))
}
