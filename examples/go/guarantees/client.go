package main

import (
	"log"

	amqp "github.com/rabbitmq/amqp091-go"
)

const exchange = "example.go"

// client is what the demonstrations share: queues that are tidied up, and a safe publish.
type client struct {
	connection *amqp.Connection
	channel    *amqp.Channel
	queues     []string
}

func connect(url string) *client {
	connection := must(amqp.Dial(url))
	channel := must(connection.Channel())
	check(channel.ExchangeDeclare(exchange, "direct", true, false, false, false, amqp.Table{"x-on-unroutable": "nack"}))
	check(channel.Confirm(false))
	return &client{connection: connection, channel: channel}
}

// declare makes an empty queue, bound to the exchange by its name.
func (c *client) declare(name string, arguments amqp.Table) string {
	queue := exchange + "." + name
	c.queues = append(c.queues, queue)
	must(c.channel.QueueDelete(queue, false, false, false))
	must(c.channel.QueueDeclare(queue, true, false, false, false, arguments))
	check(c.channel.QueueBind(queue, queue, exchange, false, nil))
	return queue
}

// publish is true once the broker has the message on disk.
func (c *client) publish(to, key, id string, headers amqp.Table) bool {
	message := amqp.Publishing{MessageId: id, Headers: headers, DeliveryMode: amqp.Persistent, Body: []byte("carrots")}
	return must(c.channel.PublishWithDeferredConfirm(to, key, false, false, message)).Wait()
}

func (c *client) send(key, id string, headers amqp.Table) {
	expect(id+" was confirmed", c.publish(exchange, key, id, headers), true)
}

func (c *client) tidyUp() {
	for _, queue := range c.queues {
		must(c.channel.QueueDelete(queue, false, false, false))
	}
	check(c.channel.ExchangeDelete(exchange, false, false))
	check(c.connection.Close())
}

// inbox is one consumer, on a channel of its own.
type inbox struct {
	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
}

func (c *client) consume(queue string) inbox {
	channel := must(c.connection.Channel())
	check(channel.Qos(1, 0, false))
	return inbox{channel, must(channel.Consume(queue, "", false, false, false, false, nil))}
}

func (i inbox) next() amqp.Delivery {
	delivery, open := <-i.deliveries
	if !open {
		log.Fatal("a consumer was closed")
	}
	return delivery
}

// take returns the next delivery, already acked.
func (i inbox) take() amqp.Delivery {
	delivery := i.next()
	check(delivery.Ack(false))
	return delivery
}
