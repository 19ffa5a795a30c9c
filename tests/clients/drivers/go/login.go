package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// franzLogins writes each mechanism's name with that mechanism, over TLS, and prints it as read back.
func franzLogins(bootstrap, authority, topic, user, password, token string) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(authority)))
	mechanisms := []sasl.Mechanism{
		plain.Auth{User: user, Pass: password}.AsMechanism(),
		scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
		oauth.Auth{Token: token}.AsMechanism(),
	}
	for offset, mechanism := range mechanisms {
		start := map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(int64(offset))}}
		client := must(kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.SASL(mechanism),
			kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.ConsumePartitions(start),
			kgo.FetchMaxWait(100*time.Millisecond)))
		message := &kgo.Record{Topic: topic, Value: []byte(mechanism.Name())}
		check(client.ProduceSync(context.Background(), message).FirstErr())
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		fmt.Println(string(fetches.Records()[0].Value))
		client.Close()
	}
}
