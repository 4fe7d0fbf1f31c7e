package main

import (
	"encoding/json"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Each function checks one guarantee, and returns a line that says what happened.

func unroutable(c *client) string {
	expect("a routed message was confirmed", c.publish(exchange, c.declare("orders", nil), "o-1", nil), true)
	expect("an unroutable message was confirmed", c.publish(exchange, "nowhere", "o-2", nil), false)
	return "a message that no queue took was nacked"
}

func retries(c *client) string {
	queue := c.declare("mail", amqp.Table{"x-delayed-retry-intervals": "100ms,300ms"})
	// The broker would declare this one itself, but only when it is needed.
	dead := c.consume(c.declare("mail.dead", nil))
	c.send(queue, "m-1", nil)

	started := time.Now()
	inbox := c.consume(queue)
	for range 3 {
		const multiple, requeue = false, true
		check(inbox.next().Nack(multiple, requeue))
	}
	expect("the dead letter", dead.take().MessageId, "m-1")
	expect("both retry delays were kept", time.Since(started) >= 390*time.Millisecond, true)
	return "a message failed three times, with two retry delays, and was kept in .dead"
}

func duplicates(c *client) string {
	queue := c.declare("payments", amqp.Table{"x-deduplication-window": "1h"})
	inbox := c.consume(queue)
	c.send(queue, "p-1", nil)
	c.send(queue, "p-1", nil)
	expect("the first delivery", inbox.take().MessageId, "p-1")
	c.send(queue, "p-1", nil)
	c.send(queue, "p-2", nil)
	expect("the second delivery", inbox.take().MessageId, "p-2")
	return "a message that was sent three times was delivered once"
}

type receipt struct {
	MessageID string `json:"message_id"`
	Outcome   string `json:"outcome"`
	Attempts  int    `json:"attempts"`
}

func nextReceipt(c *client, queue string) (r receipt) {
	check(json.Unmarshal(c.consume(queue).take().Body, &r))
	return r
}

func receipts(c *client) string {
	queue, outcomes := c.declare("invoices", nil), c.declare("outcomes", nil)
	c.send(queue, "i-1", amqp.Table{"x-receipt-to": outcomes})
	c.consume(queue).take()
	expect("the receipt", nextReceipt(c, outcomes), receipt{"i-1", "acked", 1})
	return "the producer learned that its message was acked"
}

func order(c *client) string {
	queue := c.declare("accounts", amqp.Table{"x-group-by": "header:account"})
	c.send(queue, "ann-1", amqp.Table{"account": "ann"})
	c.send(queue, "ann-2", amqp.Table{"account": "ann"})
	c.send(queue, "bob-1", amqp.Table{"account": "bob"})

	slow := c.consume(queue)
	held := slow.next()
	expect("the first delivery", held.MessageId, "ann-1")
	fast := c.consume(queue)
	expect("the delivery while ann-1 is held", fast.take().MessageId, "bob-1")
	check(held.Ack(false))
	check(slow.channel.Close())
	expect("the delivery after its ack", fast.take().MessageId, "ann-2")
	return "ann-2 waited for ann-1, and bob-1 did not"
}

func lease(c *client) string {
	queue := c.declare("reports", amqp.Table{"x-consumer-timeout": "2s"})
	outcomes := c.declare("reports.outcomes", nil)
	c.send(queue, "r-1", amqp.Table{"x-receipt-to": outcomes})

	inbox := c.consume(queue)
	job := inbox.next()
	for range 14 {
		time.Sleep(250 * time.Millisecond) // One step of the work.
		tag := strconv.FormatUint(job.DeliveryTag, 10)
		check(inbox.channel.Publish("amq.leveret.lease", tag, false, false, amqp.Publishing{}))
	}
	check(job.Ack(false))

	expect("the job's end", nextReceipt(c, outcomes), receipt{"r-1", "acked", 1})
	return "a job of 3.5 s outlasted a timeout of 2 s"
}

func delay(c *client) string {
	queue, later := c.declare("reminders", nil), "example.go.later"
	routing := amqp.Table{"x-delayed-type": "direct"}
	check(c.channel.ExchangeDeclare(later, "x-delayed-message", true, false, false, false, routing))
	check(c.channel.QueueBind(queue, queue, later, false, nil))

	started := time.Now()
	confirmed := c.publish(later, queue, "d-1", amqp.Table{"x-delay": 500})
	expect("d-1 was confirmed", confirmed, true)
	expect("the delivery", c.consume(queue).take().MessageId, "d-1")
	expect("the delay was kept", time.Since(started) >= 490*time.Millisecond, true)
	check(c.channel.ExchangeDelete(later, false, false))
	return "a message arrived after its delay of 500 ms"
}
