package main

import (
	"log"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"ottla/drivers/protocol"
)

// Readers connect through the default dialer, and writers and the admin client through the default transport.
func secureDefaults() {
	login, tls := protocol.Security()
	if tls == nil {
		return
	}
	var mechanism sasl.Mechanism = plain.Mechanism{Username: login.User, Password: login.Password}
	hashes := map[string]scram.Algorithm{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}
	if hash, ok := hashes[login.Mechanism]; ok {
		var err error
		if mechanism, err = scram.Mechanism(hash, login.User, login.Password); err != nil {
			log.Fatal(err)
		}
	}
	kafka.DefaultDialer.TLS, kafka.DefaultDialer.SASLMechanism = tls, mechanism
	kafka.DefaultTransport = &kafka.Transport{TLS: tls, SASL: mechanism}
}
