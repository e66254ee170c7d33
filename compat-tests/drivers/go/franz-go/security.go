package main

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"ottla/drivers/protocol"
)

func secured(options ...kgo.Opt) []kgo.Opt {
	login, tls := protocol.Security()
	if tls == nil {
		return options
	}
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: login.User, Pass: login.Password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: login.User, Pass: login.Password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: login.User, Pass: login.Password}.AsSha512Mechanism(),
	}
	return append(options, kgo.DialTLSConfig(tls), kgo.SASL(mechanisms[login.Mechanism]))
}
