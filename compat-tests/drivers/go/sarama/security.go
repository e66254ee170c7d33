package main

import (
	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"ottla/drivers/protocol"
)

func newConfig() *sarama.Config {
	config := sarama.NewConfig()
	login, tls := protocol.Security()
	if tls == nil {
		return config
	}
	config.Net.TLS.Enable, config.Net.TLS.Config = true, tls
	sasl := &config.Net.SASL
	sasl.Enable, sasl.Mechanism = true, sarama.SASLMechanism(login.Mechanism)
	sasl.User, sasl.Password = login.User, login.Password
	hashes := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}
	sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hashes[login.Mechanism]} }
	return config
}

// sarama leaves SCRAM's messages to the application.
type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (c *scramClient) Begin(user, password, actingAs string) error {
	client, err := c.hash.NewClient(user, password, actingAs)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}
