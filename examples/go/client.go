package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const pauseBetweenDials = 200 * time.Millisecond

var errReturned = errors.New("returned")

// client is a channel in confirm mode that is opened again when its connection is lost.
type client struct {
	url           string
	connection    *amqp.Connection
	channel       *amqp.Channel
	returns       chan amqp.Return
	reconnections int
}

func (c *client) connect() error {
	connection, err := amqp.Dial(c.url)
	if err != nil {
		return err
	}
	channel, err := connection.Channel()
	if err == nil {
		err = channel.Confirm(false)
	}
	if err != nil {
		connection.Close()
		return err
	}
	c.connection, c.channel = connection, channel
	// Has room for a whole batch, because a return that nobody takes holds up the confirms behind it.
	c.returns = channel.NotifyReturn(make(chan amqp.Return, batchSize))
	return nil
}

func (c *client) close() {
	c.connection.Close()
}

func (c *client) reconnect(ctx context.Context) error {
	c.close()
	for {
		err := c.connect()
		if err == nil {
			c.reconnections++
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("the broker did not come back: %w", err)
		}
		time.Sleep(pauseBetweenDials)
	}
}

// publish succeeds once the broker has confirmed every body, across as many connections as that takes.
func (c *client) publish(ctx context.Context, routingKey string, bodies []string) error {
	for {
		unconfirmed, sendErr := c.send(ctx, routingKey, bodies)

		// An unroutable message is confirmed too, but its return always arrives first.
		if len(c.returns) > 0 {
			returned := <-c.returns
			return fmt.Errorf("%w: %d %s", errReturned, returned.ReplyCode, returned.ReplyText)
		}
		switch {
		case len(unconfirmed) == 0:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case sendErr == nil && !c.channel.IsClosed():
			return fmt.Errorf("the broker refused %d messages", len(unconfirmed))
		}

		fmt.Println("connection lost")
		if err := c.reconnect(ctx); err != nil {
			return err
		}
		fmt.Println("reconnected: sending", len(unconfirmed), "unconfirmed messages again")
		bodies = unconfirmed
	}
}

// send publishes each body once, and reports those that were not confirmed.
func (c *client) send(ctx context.Context, routingKey string, bodies []string) (unconfirmed []string, err error) {
	const mandatory, immediate = true, false
	var confirmations []*amqp.DeferredConfirmation
	for _, body := range bodies {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
		confirmation, err := c.channel.PublishWithDeferredConfirm("", routingKey, mandatory, immediate, message)
		if err != nil {
			return bodies, err
		}
		confirmations = append(confirmations, confirmation)
	}
	for i, confirmation := range confirmations {
		// When a channel closes, the library answers its open confirmations as if they were nacked.
		acked, err := confirmation.WaitContext(ctx)
		if err != nil {
			return bodies, err
		}
		if !acked {
			unconfirmed = append(unconfirmed, bodies[i])
		}
	}
	return unconfirmed, nil
}
