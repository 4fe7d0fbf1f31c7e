// Publishes numbered messages through a restart of the broker, and checks that none is lost.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	queue     = "example.go.restart"
	batchSize = 100
	// Keeps the queue small while a person finds the other terminal.
	pauseBetweenBatches = 10 * time.Millisecond
	patience            = 3 * time.Minute
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := run(ctx, cmp.Or(os.Getenv("AMQP_URL"), "amqp://guest:guest@localhost:5672/")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	broker := &client{url: url}
	if err := broker.connect(); err != nil {
		return err
	}
	defer broker.close()

	// Declared only once: the queue has to survive the restart too.
	if _, err := broker.channel.QueueDeclare(queue, true, false, false, false, nil); err != nil {
		return err
	}
	if _, err := broker.channel.QueuePurge(queue, false); err != nil {
		return err
	}

	err := broker.publish(ctx, "example.go.nowhere", []string{"unroutable"})
	if !errors.Is(err, errReturned) {
		return fmt.Errorf("an unroutable message should be returned, but the outcome was: %v", err)
	}
	fmt.Println("a mandatory message without a queue was", err)

	sent, err := publishThroughRestart(ctx, broker)
	if err != nil {
		return err
	}
	if err := receiveAll(ctx, broker.channel, sent); err != nil {
		return err
	}
	_, err = broker.channel.QueueDelete(queue, false, false, false)
	return err
}

// publishThroughRestart sends "0", "1" and so on until the connection has been lost and regained.
func publishThroughRestart(ctx context.Context, broker *client) (sent int, err error) {
	for broker.reconnections == 0 {
		batch := make([]string, batchSize)
		for i := range batch {
			batch[i] = strconv.Itoa(sent + i)
		}
		if err := broker.publish(ctx, queue, batch); err != nil {
			return sent, fmt.Errorf("publishing until the broker has restarted: %w", err)
		}
		sent += batchSize
		if sent == 10*batchSize {
			fmt.Println(sent, "messages confirmed, and still publishing: restart the broker now")
		}
		time.Sleep(pauseBetweenBatches)
	}
	return sent, nil
}

// receiveAll empties the queue. A message whose confirm was lost in the restart is there twice.
func receiveAll(ctx context.Context, channel *amqp.Channel, sent int) error {
	state, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
	if err != nil {
		return err
	}
	if err := channel.Qos(batchSize, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}

	received := map[string]bool{}
	for range state.Messages {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return errors.New("the consumer was closed before the queue was empty")
			}
			received[string(delivery.Body)] = true
			if err := delivery.Ack(false); err != nil {
				return err
			}
		case <-ctx.Done():
			return fmt.Errorf("receiving: %w", ctx.Err())
		}
	}
	for number := range sent {
		if !received[strconv.Itoa(number)] {
			return fmt.Errorf("message %d was confirmed, and then lost", number)
		}
	}
	fmt.Printf("received all %d messages, and %d duplicates\n", sent, state.Messages-sent)
	return nil
}
